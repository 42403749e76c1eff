package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"testing"
)

const asProgram = "PRODUCER_TEST_RUNS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func TestConsumersJoinLater(t *testing.T) {
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	name := rand.Text()
	ctx, stop := context.WithCancelCause(t.Context())
	go func() { stop(produce(ctx, name)) }()

	for _, want := range []string{"steps 0 to 999 have the mean 21.07\n", "steps 1000 to 1999 have the mean 38.54\n"} {
		consumer := exec.CommandContext(ctx, program, "-consume", "-name", name)
		consumer.Env = append(os.Environ(), asProgram+"=1")
		if got, err := consumer.CombinedOutput(); err != nil || string(got) != want {
			t.Fatalf("the consumer printed %q, want %q: %v", got, want, errors.Join(err, context.Cause(ctx)))
		}
	}
}
