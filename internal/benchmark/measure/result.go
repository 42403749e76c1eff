package measure

// A Result is one line of a report. Fields that do not apply are zero.
type Result struct {
	Flavor   Flavor
	Name     string // of the cell or operation
	Sync     Sync
	Bytes    int
	Ranks    int
	From, To int // ranks

	Sample
	Rate      float64 // bytes or operations per second
	Reference float64 // nanoseconds of what it is compared with

	rates, references []float64 // by batch
}

// withRate adds the rate of a sample, given the amount in one of its iterations.
func (r Result) withRate(s Sample, amount int) Result {
	r.Rate, r.Route = float64(amount)/s.Nanoseconds*1e9, JoinRoutes(r.Route, s.Route)
	for _, nanoseconds := range s.Batches {
		r.rates = append(r.rates, float64(amount)/nanoseconds*1e9)
	}
	return r
}

// ByBatch returns the result as each batch alone would have given it.
func (r Result) ByBatch() []Result {
	all := make([]Result, len(r.Batches))
	for i := range all {
		one := r
		one.Nanoseconds, one.Min, one.Max = r.Batches[i], r.Batches[i], r.Batches[i]
		one.Batches, one.Iterations = r.Batches[i:i+1], r.Iterations/len(all)
		one.rates, one.references = nil, nil
		if r.rates != nil {
			one.Rate = r.rates[i]
		}
		if r.references != nil {
			one.Reference = r.references[i]
		}
		all[i] = one
	}
	return all
}
