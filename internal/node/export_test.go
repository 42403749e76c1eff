package node

// For the tests that import package meeting.

var NewNode = newNode

func (n *Node) Knows(other *Node) bool { return n.peer(other.Endpoint.Key) != nil }

func (l *Link) HangUp() { l.conn.Close() }
