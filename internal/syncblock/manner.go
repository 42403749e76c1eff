package syncblock

// A Manner is how a rank asks for a lock. In a wire.Lock request, it follows the Weight in Args.
type Manner uint64

// The manners.
const (
	Queueing   Manner = iota
	Trying            // the reply's first argument is 1 if the lock is busy
	Retracting        // takes back a request that queues
)
