package benchmark

import (
	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

// Choices are the names that the lists of [Options] may hold, and the formats of a report.
type Choices struct {
	Flavors, Operations, Syncs, Formats []string
}

// ChoicesOf returns the choices of a benchmark, which is named as its shmbench command is, such as "sweep".
func ChoicesOf(benchmark string) Choices {
	c := Choices{Formats: texts(report.Formats)}
	switch benchmark {
	case "cells", "report":
		c.Flavors, c.Operations = texts(measure.Flavors), texts(measure.CellNames())
	case "shapes":
		c.Flavors, c.Operations = texts(measure.ShapeFlavors), texts(measure.ShapeNames())
	case "compare":
		c.Flavors, c.Operations = texts(measure.ShapeFlavors), append(measure.CellNames(), measure.ShapeNames()...)
	case "sweep":
		c.Flavors, c.Operations, c.Syncs = texts(measure.Flavors), texts(measure.Operations), texts(measure.Syncs)
	case "scale":
		c.Flavors, c.Operations = texts(measure.Flavors), texts(measure.PatternNames())
	}
	return c
}

func texts[T ~string](names []T) []string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = string(name)
	}
	return all
}
