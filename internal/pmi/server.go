package pmi

import (
	"fmt"
	"io"
	"sync"
)

// A Server is the launcher's side of the conversation, for one job.
// It extends the protocol in one way: a barrier that can no longer complete
// fails, with the field gone set to the rank that is missing.
type Server struct {
	size int

	mu      sync.Mutex
	values  map[string]string
	waiting map[int]io.Writer // the ranks in the barrier
	gone    int               // the first rank to leave, or -1
}

// NewServer returns the server for a job of size ranks.
func NewServer(size int) *Server {
	return &Server{size: size, values: map[string]string{}, waiting: map[int]io.Writer{}, gone: -1}
}

// Serve answers one rank until its socket is closed at either end, and reports
// whether the rank ever greeted it.
func (s *Server) Serve(rank int, socket io.ReadWriteCloser) (greeted bool) {
	for lines := newScanner(socket); lines.Scan(); {
		request := parse(lines.Text())
		greeted = greeted || request["cmd"] == "init"
		if request["cmd"] == "barrier_in" {
			s.barrier(func() { s.waiting[rank] = socket })
		} else {
			io.WriteString(socket, "cmd="+s.answer(request)+"\n") //nolint:errcheck // the next read fails too
		}
	}
	socket.Close()
	s.barrier(func() {
		if s.gone < 0 {
			s.gone = rank
		}
	})
	return greeted
}

func (s *Server) answer(request message) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch request["cmd"] {
	case "init":
		if request["pmi_version"] != "1" {
			return "response_to_init pmi_version=1 pmi_subversion=1 rc=-1"
		}
		return "response_to_init pmi_version=1 pmi_subversion=1 rc=0"
	case "get_my_kvsname":
		return "my_kvsname kvsname=job"
	case "put":
		s.values[request["key"]] = request["value"]
		return "put_result rc=0"
	case "get":
		if value, ok := s.values[request["key"]]; ok {
			return "get_result rc=0 value=" + value
		}
		return "get_result rc=-1 msg=no_key_" + request["key"]
	case "finalize":
		return "finalize_ack"
	}
	return "error rc=-1 msg=unknown_command"
}

// barrier applies a change, and releases the waiting ranks if that decides their barrier.
func (s *Server) barrier(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	reply := "cmd=barrier_out\n"
	if s.gone >= 0 {
		reply = fmt.Sprintf("cmd=barrier_out rc=-1 gone=%d\n", s.gone)
	} else if len(s.waiting) < s.size {
		return
	}
	for _, socket := range s.waiting {
		io.WriteString(socket, reply) //nolint:errcheck // that rank's next read fails too
	}
	clear(s.waiting)
}
