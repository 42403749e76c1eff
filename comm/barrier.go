package comm

func (s *communicator) synchronize() error { return s.agree(call{Name: barrierCall}, nil) }

func (s *communicator) partners() []int { return neighbours(s.rank, s.group.Size()) }
