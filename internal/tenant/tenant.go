// Package tenant says who is calling and what they may do. Every operation on
// a record takes a Principal and passes Authorize.
package tenant

import (
	"slices"
	"strings"

	"github.com/forkpen/forkpen/internal/fault"
)

const (
	// Default is the tenant of the local socket, unless a call names another.
	Default = "default"
	// BuiltIn owns the built-in templates, which every tenant may read. It has no keys.
	BuiltIn = "built-in"
)

// A Role says which actions a key may take.
type Role string

// The roles.
const (
	Admin    Role = "admin"
	Runner   Role = "run"
	Reader   Role = "read"
	Approver Role = "approve"
)

// An Action is a kind of operation.
type Action int

// The actions.
const (
	Read       Action = iota // see records
	Run                      // make, use and end sandboxes and snapshots, and keys below one's own
	Share                    // change what all of a tenant's sandboxes can use: templates, secrets and volumes
	Approve                  // decide on held requests
	Administer               // manage the tenant's keys, contracts, webhooks and halts
	Operate                  // manage tenants and the server
)

var allowed = map[Role][]Action{
	Admin:    {Read, Run, Share, Approve, Administer},
	Runner:   {Read, Run, Share},
	Reader:   {Read},
	Approver: {Read, Approve},
}

// A Principal is an authenticated caller. The zero value may do nothing.
type Principal struct {
	Tenant string
	// Actor names the caller in events: a key's ID, or "local".
	Actor string
	Role  Role
	// Lineage, Scope and Issuers are as its store.Key has them. With a Scope it is confined.
	Lineage, Scope, Issuers string
	// Operator is whoever can open the server's home, and so owns the machine.
	Operator bool
	// Console says that it is signed in to the console.
	Console bool

	keyHash string // of the secret that it has shown
}

// Local is a caller on the home's own socket.
var Local = Principal{Tenant: Default, Actor: "local", Role: Admin, Lineage: "local/", Operator: true}

// Acting returns the server's own principal, for work in an actor's name that has been authorized already.
func Acting(tenant, actor string) Principal {
	return Principal{Tenant: tenant, Actor: actor, Role: Runner, Lineage: actor + "/", Operator: tenant == BuiltIn}
}

// ErrHidden is Authorize's answer for an object that the caller does not reach. The
// caller must give the very error that it gives for a missing one.
var ErrHidden = fault.NotFound.Errorf("not found")

const onTheMachine = "run the command on the server's machine with `--server local`, over ssh://, or in a cluster with `kubectl exec` in a replica"

// Authorize decides whether p may act on something that owner has.
func Authorize(p Principal, action Action, owner string) error {
	switch {
	case p.Tenant == "":
		return fault.Unauthenticated.Errorf("the caller is not known")
	case owner != p.Tenant && owner != BuiltIn:
		return ErrHidden
	case p.Operator:
		return nil
	case action == Operate:
		return fault.Denied.Errorf("an API key may not do this; %s", onTheMachine)
	case owner == BuiltIn && action != Read:
		return fault.Denied.Errorf("an API key may not change a built-in template; %s", onTheMachine)
	case !slices.Contains(allowed[p.Role], action):
		return fault.Denied.Errorf("key %s has the role %s, and this takes the role %s", p.Actor, p.Role, map[Action]string{
			Run: "run or admin", Share: "run or admin", Approve: "approve or admin", Administer: "admin",
		}[action])
	case p.Scope != "" && (action == Share || action == Administer):
		// It could otherwise act through another's sandbox, which no ceiling of its own binds.
		return fault.Denied.Errorf("key %s is confined by a parent, a ceiling, a quota or a budget, so it may not change what its tenant shares; use a key that has none of those", p.Actor)
	}
	return nil
}

// AuthorizeMade is Authorize for what a key has made, such as a sandbox, and so has a lineage.
func AuthorizeMade(p Principal, action Action, owner, lineage string) error {
	if owner != p.Tenant || !strings.HasPrefix(lineage, p.Scope) {
		return ErrHidden
	}
	return Authorize(p, action, owner)
}
