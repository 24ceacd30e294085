package gvisor_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/drivertest"
	"github.com/forkpen/forkpen/internal/driver/gvisor"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m.Run) }

func TestConformance(t *testing.T) {
	// Longer than a socket's address may be, and with the characters that option lists split on.
	dir := filepath.Join(t.TempDir(), strings.Repeat("deep ", 25)+"a,b:c=d")
	k := keeper.NewClient(dir)
	t.Cleanup(func() {
		if err := k.Quit(context.Background()); err != nil {
			t.Error(err)
		}
	})
	image, err := testenv.Image("base")
	if err != nil {
		t.Fatal(err)
	}
	drivertest.Run(t, func(t *testing.T) driver.Driver {
		s, err := site.Open(site.Config{Dir: dir, Keeper: k, Agent: testenv.Bin("forkpen-guest")})
		if err != nil {
			t.Fatal(err)
		}
		d, err := gvisor.New(s, testenv.Bin("forkpen-runtime"))
		if err != nil {
			t.Fatal(err)
		}
		return d
	}, image)
}
