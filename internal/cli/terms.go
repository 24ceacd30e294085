package cli

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/contract"
)

// termsFlags are the flags that bind a tenant or a key.
type termsFlags struct {
	cmd     *cobra.Command
	ceiling string
	quota   client.Holdings
}

const noLimit = "none"

// limit is a flag with a number that is above zero, or none.
func limit[T ~int64 | ~float64](value *T, parse func(string) (T, error)) pflag.Value {
	return limitValue[T]{value, parse}
}

type limitValue[T ~int64 | ~float64] struct {
	value *T
	parse func(string) (T, error)
}

func (limitValue[T]) String() string { return "" }
func (limitValue[T]) Type() string   { return "value" }

func (l limitValue[T]) Set(text string) (err error) {
	if *l.value = 0; text == noLimit {
		return nil
	} else if *l.value, err = l.parse(text); err == nil && !(*l.value > 0) { //nolint:staticcheck // NaN is refused too
		err = errors.New("give more than 0, or none for no limit")
	}
	return err
}

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("give a whole number, or none for no limit")
	}
	return n, nil
}

func parseCores(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errors.New("give a number of cores, or none for no limit")
	}
	return n, nil
}

func parseBytes(text string) (int64, error) {
	n, err := contract.ParseSize(text)
	return int64(n), err
}

func parseSeconds(text string) (float64, error) {
	d, err := contract.ParseDuration(text)
	return time.Duration(d).Seconds(), err
}

func newTermsFlags(cmd *cobra.Command) *termsFlags {
	t, f := &termsFlags{cmd: cmd}, cmd.Flags()
	f.SortFlags = false
	f.StringVar(&t.ceiling, "ceiling", "", "bind all its sandboxes by the contract in this `file`")
	f.Var(limit(&t.quota.Sandboxes, parseCount), "max-sandboxes", "let it have this `number` of sandboxes awake at once")
	f.Var(limit(&t.quota.CPU, parseCores), "max-cpu", "let those have this `number` of cores in all")
	f.Var(limit(&t.quota.Memory, parseBytes), "max-memory", "let those have memory of this `size` in all")
	f.Var(limit(&t.quota.GPUs, parseCount), "max-gpus", "let those have this `number` of GPUs in all")
	f.Var(limit(&t.quota.Storage, parseBytes), "max-storage", "let it store this `size`")
	_ = cmd.MarkFlagFilename("ceiling", "yaml", "yml", "json")
	return t
}

// readCeiling returns nil if the flag is not given, and empty text for none.
func (t *termsFlags) readCeiling() (*string, error) {
	if !t.cmd.Flags().Changed("ceiling") {
		return nil, nil
	} else if t.ceiling == noLimit {
		return new(""), nil
	}
	data, err := readAtMost(t.ceiling, contract.MaxSize+1)
	if err != nil {
		return nil, fmt.Errorf("--ceiling: %w", err)
	}
	c, err := contract.ParseCeiling(t.ceiling, data)
	return new(string(c.JSON())), err
}

// over returns a quota with those limits that the flags give in place of its own.
func (t *termsFlags) over(q client.Holdings) client.Holdings {
	for name, set := range map[string]func(){
		"max-sandboxes": func() { q.Sandboxes = t.quota.Sandboxes }, "max-cpu": func() { q.CPU = t.quota.CPU },
		"max-memory": func() { q.Memory = t.quota.Memory }, "max-storage": func() { q.Storage = t.quota.Storage },
		"max-gpus": func() { q.GPUs = t.quota.GPUs },
	} {
		if t.cmd.Flags().Changed(name) {
			set()
		}
	}
	return q
}

// of shows an amount, with its limit if there is one.
func of[T int64 | float64](has, most T, show func(T) string) string {
	if most == 0 {
		return show(has)
	}
	return show(has) + " of " + show(most)
}

func count(n int64) string { return fmt.Sprint(n) }

func describeHoldings(held, quota client.Holdings) []any {
	cores := func(n float64) string { return fmt.Sprint(n) }
	return []any{of(held.Sandboxes, quota.Sandboxes, count), of(held.CPU, quota.CPU, cores), of(held.Memory, quota.Memory, size), of(held.Storage, quota.Storage, size)}
}

func describeTerms(held, quota client.Holdings, ceiling []byte) []any {
	h := describeHoldings(held, quota)
	terms := []any{"sandboxes", h[0], "cpu", h[1], "memory", h[2], "storage", h[3]}
	if held.GPUs+quota.GPUs > 0 {
		terms = append(terms, "gpus", of(held.GPUs, quota.GPUs, count))
	}
	return append(terms, "ceiling", string(ceiling))
}
