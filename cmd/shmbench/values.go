package main

import (
	"errors"
	"strings"
	"time"
)

// A list is a flag that may be given several times.
type list string

func (l *list) Set(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("the list is empty")
	}
	*l = list(strings.TrimPrefix(string(*l)+","+text, ","))
	return nil
}

func (l *list) String() string { return string(*l) }
func (*list) Type() string     { return "list" }

// A duration is a flag that takes spaces and any letter case.
type duration time.Duration

func (d *duration) Set(text string) error {
	value, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil || value <= 0 {
		return errors.New("expected a time above zero with a unit, such as 500us or 8ms")
	}
	*d = duration(value)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "time" }
