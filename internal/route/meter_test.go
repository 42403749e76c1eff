package route

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/region"
)

const (
	mebibyte = 1 << 20
	perMiB   = 3 * time.Millisecond
)

// A traffic is a model of an origin whose every request is granted.
type traffic struct {
	meter
	region    region.Region
	requests  []region.Range
	lost, now time.Duration
}

func newTraffic(size uint64) *traffic {
	const start = 0x7f1234567010
	return &traffic{region: region.Region{Range: region.Range{Start: start, End: start + size}}}
}

// copy reports whether the bytes were mapped.
func (m *traffic) copy(offset uint64, size int, lost time.Duration) bool {
	span := region.Range{Start: m.region.Start + offset, End: m.region.Start + offset + uint64(size)}
	mapped := func(address uint64) bool {
		return slices.ContainsFunc(m.requests, func(r region.Range) bool { return r.Holds(address, 1) })
	}
	if mapped(span.Start) && mapped(span.End-1) {
		return true
	}
	m.lost, m.now = m.lost+lost, m.now+lost
	if hot := m.charge(sample{&m.region, span, mapped(span.Start), lost, m.now}, perMiB); hot.Size() > 0 {
		m.requests = append(m.requests, hot)
	}
	return false
}

func (m *traffic) want(t *testing.T, requests int, lost time.Duration) {
	t.Helper()
	if len(m.requests) > requests || m.lost > lost {
		t.Errorf("%d requests after losing %v, want at most %d and %v", len(m.requests), m.lost, requests, lost)
	}
}

func TestHotSpotPaysForOnePart(t *testing.T) {
	m := newTraffic(512 * mebibyte)
	for !m.copy(100*mebibyte, 4096, samplePeriod) {
	}
	if m.want(t, 1, 2*region.AdoptionOverhead); m.requests[0].Size() != 1<<region.PartShift {
		t.Errorf("asked for %d bytes", m.requests[0].Size())
	}
}

func TestEvenTrafficPaysForFewLargeBlocks(t *testing.T) {
	for _, size := range []uint64{64 * mebibyte, 1024 * mebibyte} {
		m, random := newTraffic(size), rand.New(rand.NewPCG(1, 2))
		for run := 0; run < 1000; run++ {
			if !m.copy(random.Uint64N(size-8), 8, samplePeriod) {
				run = 0
			}
		}
		if m.want(t, int(size/(8*mebibyte)), region.AdoptionCost(perMiB, int(size))*5/4); len(m.debts) > maxBlocks+64 {
			t.Errorf("%d debts are kept", len(m.debts))
		}
	}
}

func TestMovingSpotAsksForMoreThanOnePart(t *testing.T) {
	const size = 64 * mebibyte
	m := newTraffic(size)
	for offset := uint64(0); offset < size; offset += 4096 {
		for !m.copy(offset, 8, samplePeriod) {
		}
	}
	m.want(t, 128, region.AdoptionCost(perMiB, size)*5/4)
}

func TestRepeatedCopyAcrossPartsAsksForTheRest(t *testing.T) {
	const size, copyTime = 64 * mebibyte, 5 * time.Millisecond
	for age, want := range map[time.Duration]int{0: 39, time.Second: 2} {
		m, copies := newTraffic(size), 0
		for !m.copy(0, 8, samplePeriod) {
		}
		for m.now += age; !m.copy(0, size, copyTime); {
			copies++
		}
		if copies < want-1 || copies > want {
			t.Errorf("in a window used for %v, %d copies came before the adoption, want %d", age, copies, want)
		}
	}
}
