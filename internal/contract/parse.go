package contract

import (
	"cmp"
	"fmt"

	"github.com/forkpen/forkpen/internal/fault"
)

// MaxSize is the most bytes that Parse accepts.
const MaxSize = 256 << 10

// Parse reads and validates a contract in YAML or JSON. It fills in no defaults.
//
// An error reads "FILE:LINE:COLUMN: ...", where FILE is filename, or "contract"
// if that is empty. It is a fault.Unsupported for what this version cannot
// enforce, a fault.TooLarge above MaxSize, and otherwise a fault.Invalid.
func Parse(filename string, data []byte) (Contract, error) {
	var c Contract
	root, err := readDocument(data)
	if err == nil {
		err = c.readSection("", root)
	}
	if err != nil {
		return Contract{}, fault.ClassOf(err).Errorf("%s:%w", printable(cmp.Or(filename, "contract")), err)
	}
	return c, nil
}

func readDocument(data []byte) (*node, error) {
	if len(data) > MaxSize {
		return nil, fault.TooLarge.Errorf("%v: the contract is larger than the limit of %v", position{1, 1}, Size(MaxSize))
	}
	text, err := cleanText(data)
	if err != nil {
		return nil, err
	}
	if root, isJSON, err := readJSON(text); isJSON {
		return root, err
	}
	return readYAML(text)
}

// readSection stores the members of n, which is the section at path, or the
// whole contract if path is empty.
func (c *Contract) readSection(path string, n *node) error {
	if n.kind != kindMapping {
		found := string(n.kind)
		if n.kind == kindText {
			found = quote(n.text)
		}
		return n.at.invalid(`%s must hold "key: value" pairs (%s), not %s`, cmp.Or(path, "a contract"), keysIn(path), found)
	}
	seen := map[string]position{}
	for _, m := range n.members {
		k := findKey(path, m.name)
		if k == nil {
			return m.at.invalid("%s", unknownKey(path, m.name))
		}
		if first, ok := seen[m.name]; ok {
			return m.at.invalid("%s is given twice, first on line %d; keep one", k.path, first.line)
		}
		seen[m.name] = m.at
		if err := c.readMember(k, m); err != nil {
			return err
		}
	}
	return nil
}

func (c *Contract) readList(k *key, n *node) error {
	if n.kind != kindList {
		return n.at.invalid(`%s must be a list, with "- " before each item (%s), not %s`, k.path, keysIn(k.path), n.kind)
	}
	k.empty(c)
	for _, item := range n.items {
		var err error
		if k.add(c); item.kind == kindText && k.short != nil {
			err = k.short(c, item.text)
		} else if err := c.readSection(k.path, item); err != nil {
			return err
		}
		if err = cmp.Or(err, k.check(c)); err != nil {
			return prefixed(fmt.Sprintf("%v: %s", item.at, k.path), err)
		}
	}
	return nil
}

func (c *Contract) readMember(k *key, m member) (err error) {
	switch {
	case k.add != nil:
		return c.readList(k, m.value)
	case m.value.kind == kindNull && k.section:
		return m.at.invalid("%s is empty; indent its keys (%s) below it, or remove it", k.path, keysIn(k.path))
	case m.value.kind == kindNull:
		return m.at.invalid("%s has no value; give it one, or remove it", k.path)
	case k.section:
		if err := c.readSection(k.path, m.value); err != nil || k.check == nil {
			return err
		}
		err = k.check(c)
	default:
		err = k.read(c, m.value)
	}
	if err != nil {
		return prefixed(fmt.Sprintf("%v: %s", m.value.at, k.path), err)
	}
	return nil
}
