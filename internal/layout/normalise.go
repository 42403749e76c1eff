package layout

const (
	// Splicing bodies into a list stops at this length. Without a bound, a
	// struct of structs could double with every level.
	maxSpliced = 64
	// A loop around fewer parts than this saves nothing.
	minProgression = 3
)

// sequence returns the simplest loop it can find that visits parts in order,
// and may overwrite them. One ascending block always comes out as one block.
//
// Merging neighbours can hide a period as well as reveal one, so it looks for
// one both before and after.
func sequence(parts []loop) loop {
	return foldPeriods(parts, func(pattern []loop) loop {
		return foldPeriods(mergeBlocks(splice(pattern)), func(irregular []loop) loop {
			return enclose(foldProgressions(irregular)...)
		})
	})
}

// foldPeriods makes loops of a list that repeats a pattern at a constant
// distance, in any number of dimensions, and leaves the pattern to rest.
func foldPeriods(parts []loop, rest func([]loop) loop) loop {
	n := len(parts)
	if n == 1 {
		return parts[0]
	}
	for period := 1; period <= n/2; period++ {
		if n%period != 0 {
			continue
		}
		if length, stride := periodicPrefix(parts, period); length == n {
			return foldPeriods(parts[:period], rest).repeat(n/period, stride)
		}
	}
	return rest(parts)
}

// periodicPrefix returns for how many parts the first period of them keep
// recurring, and at what distance.
func periodicPrefix(parts []loop, period int) (length, stride int) {
	if len(parts) <= period {
		return len(parts), 0
	}
	length, stride = period, parts[period].Offset-parts[0].Offset
	for length < len(parts) && parts[length].follows(&parts[length-period], stride) {
		length++
	}
	return length, stride
}

// splice replaces loops of one pass by their bodies, while the list is short.
func splice(parts []loop) []loop {
	room := maxSpliced - len(parts)
	if room <= 0 {
		return parts
	}
	var flat []loop
	for _, part := range parts {
		if part.body == nil || part.Count > 1 || len(part.body.parts)-1 > room {
			flat = append(flat, part)
			continue
		}
		room -= len(part.body.parts) - 1
		for _, inner := range part.body.parts {
			inner.Offset += part.Offset
			flat = append(flat, inner)
		}
	}
	return flat
}

// mergeBlocks joins each block to the one before, if it starts where that ends.
func mergeBlocks(parts []loop) []loop {
	merged := parts[:1]
	for _, part := range parts[1:] {
		last := &merged[len(merged)-1]
		if last.isBlock() && part.isBlock() && last.Offset+last.Block == part.Offset {
			last.Block += part.Block
		} else {
			merged = append(merged, part)
		}
	}
	return merged
}

// foldProgressions makes a loop of each regular stretch in an irregular list.
func foldProgressions(parts []loop) []loop {
	folded := parts[:0]
	for len(parts) > 0 {
		length, stride := periodicPrefix(parts, 1)
		if length < minProgression {
			length = 1
		}
		folded = append(folded, parts[0].repeat(length, stride))
		parts = parts[length:]
	}
	return folded
}
