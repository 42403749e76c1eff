package wire

// revision is for a change of meaning that moves no field and no constant.
const revision = 0

func init() {
	DeclareSent(Nodes, revision, (*Header)(nil), (*greeting)(nil), MaxPayload, MaxCalls, replyFailed, replyCode,
		Message, Mailbox, Transfer, Verify, Flush, Adopt, Lock, Unlock, Signal, Lost, Leave, DropPages, Poll, Abort, Stalled, Kinds,
		MailboxObject, LossObject, StallObject, QueueObject, JobObject)
}
