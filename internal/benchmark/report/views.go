package report

import (
	"slices"

	"github.com/shmrma/shmrma/internal/benchmark/chart"
)

// A View says how the results of one benchmark are shown.
type View struct {
	name, title string
	paired      bool // two ranks are measured, however many there are
	columns     []column
	bareCSV     []column // if set, CSV is these alone, with no header
	table       table
	plot        func(*Report) chart.Figure
}

func timed(labels []column, figures ...column) []column {
	return slices.Concat(labels, []column{routeColumn, timeColumn, minColumn, maxColumn}, figures)
}

// The views.
var (
	Cells = &View{
		name: "Cells", title: "shmrma: one operation with its synchronisation", paired: true,
		columns: timed([]column{flavorColumn, cellColumn}), bareCSV: []column{flavorColumn, cellColumn, timeColumn},
		table: cellsTable, plot: cellsPlot,
	}
	Shapes = &View{
		name: "Shapes", title: "shmrma: the shapes of real programs", paired: true,
		columns: Cells.columns, bareCSV: Cells.bareCSV, table: cellsTable, plot: cellsPlot,
	}
	Sweep = &View{
		name: "Sweep", title: "shmrma: latency and bandwidth by size", paired: true,
		columns: timed([]column{flavorColumn, operationColumn, syncColumn, bytesColumn}, bandwidthColumn),
		table:   sweepTable, plot: sweepPlot,
	}
	Matrix = &View{
		name: "Matrix", title: "shmrma: one-way latency of a notified put, in ns",
		columns: timed([]column{fromColumn, toColumn}),
		table:   matrixTable, plot: matrixPlot,
	}
	Scale = &View{
		name: "Scale", title: "shmrma: synchronisation and atomics as ranks grow",
		columns: timed([]column{flavorColumn, operationColumn, ranksColumn}, rateColumn),
		table:   scaleTable, plot: scalePlot,
	}
	Tune = &View{
		name: "Tune", title: "shmrma: the cut-offs of this machine", paired: true,
		columns: timed([]column{operationColumn, bytesColumn}, bandwidthColumn),
		table:   tuneTable, plot: tunePlot,
	}
	TCP = &View{
		name: "TCP", title: "shmrma: the tcp route beside a bare connection", paired: true,
		columns: timed([]column{cellColumn}, bandwidthColumn, bareColumn, ratioColumn),
		table:   tcpTable, plot: tcpPlot,
	}
)
