package pmi

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A GoneError says that a barrier cannot complete because a rank has ended.
type GoneError struct{ Rank int }

func (e *GoneError) Error() string {
	return fmt.Sprintf("rank %d ended before the job had started", e.Rank)
}

// A Client is a rank's side of the conversation. It serves one goroutine at a time.
type Client struct {
	socket io.ReadWriteCloser
	lines  *bufio.Scanner
	store  string
}

// NewClient greets the launcher at the other end of socket, which it takes over.
func NewClient(socket io.ReadWriteCloser) (*Client, error) {
	c := &Client{socket: socket, lines: newScanner(socket)}
	reply, err := c.call("init pmi_version=1 pmi_subversion=1", "response_to_init")
	if err == nil {
		reply, err = c.call("get_my_kvsname", "my_kvsname")
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	c.store = reply["kvsname"]
	return c, nil
}

// Put stores a value, which all ranks can get after the next barrier.
// Neither key nor value may hold white space or an equals sign.
func (c *Client) Put(key, value string) error {
	if len(value) > maxValue || strings.ContainsAny(key+value, " \t\r\n=") {
		return fmt.Errorf("%w: key %q: PMI takes values of up to %d bytes with no space or equals sign, and this has %d", ErrLauncher, key, maxValue, len(value))
	}
	_, err := c.call("put kvsname="+c.store+" key="+key+" value="+value, "put_result")
	return err
}

// Barrier returns when all ranks have called it.
func (c *Client) Barrier() error {
	_, err := c.call("barrier_in", "barrier_out")
	return err
}

// Get returns the value that some rank has put.
func (c *Client) Get(key string) (string, error) {
	reply, err := c.call("get kvsname="+c.store+" key="+key, "get_result")
	return reply["value"], err
}

// Close takes leave of the launcher, which would otherwise count this rank's exit as a crash.
func (c *Client) Close() error {
	_, err := c.call("finalize", "finalize_ack")
	return cmp.Or(err, c.socket.Close())
}

// call never quotes a request or a reply in its errors, since values may be secret.
func (c *Client) call(request, expected string) (message, error) {
	command, _, _ := strings.Cut(request, " ")
	if _, err := io.WriteString(c.socket, "cmd="+request+"\n"); err != nil {
		return nil, fmt.Errorf("%w: PMI %s: %w", ErrLauncher, command, err)
	}
	if !c.lines.Scan() {
		return nil, fmt.Errorf("%w: PMI %s: %w", ErrLauncher, command, cmp.Or(c.lines.Err(), io.ErrUnexpectedEOF))
	}
	reply := parse(c.lines.Text())
	if rank, err := strconv.Atoi(reply["gone"]); err == nil {
		return nil, &GoneError{rank}
	}
	if code := cmp.Or(reply["rc"], "0"); code != "0" || reply["cmd"] != expected {
		return nil, fmt.Errorf("%w: PMI %s was answered by cmd=%s rc=%s msg=%s", ErrLauncher, command, reply["cmd"], code, reply["msg"])
	}
	return reply, nil
}
