package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/wire"
)

// An evaluator is a client, or a sandbox with its functions.
type evaluator interface {
	Eval(context.Context, client.Program) (client.Outcome, error)
	Declare(context.Context, ...client.Function) (client.Declarations, error)
}

var programEndings = map[string]string{".js": client.JavaScript, ".mjs": client.JavaScript, ".ts": client.TypeScript, ".py": client.Python, ".wasm": client.WebAssembly}

func (a *app) eval() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval [flags] CODE",
		Short: "Run a small program that has no files and no network, in a few milliseconds",
		Long: `Run a small program in the micro runtime. It has no files and no network, and can
call only the functions of a contract. What it prints is printed, and then the value
of its last expression, as JSON. For wasm, CODE is the module's file. - is standard input.

The exit status is 124 at the timeout, and 1 if the program fails in another way.`,
		Example: `  forkpen eval '6 * 7'
  forkpen eval --lang python --input 'xs=[1, 2, 3]' 'sum(xs) / len(xs)'
  forkpen eval --contract tools.yaml --declarations
  forkpen eval --contract tools.yaml --file plan.ts`,
		Args: Arguments(0, 1),
	}
	var p client.Program
	var timeout contract.Duration
	var memory, output contract.Size
	f, flags, how := cmd.Flags(), &sandboxFlags{contractFlags: &contractFlags{cmd: cmd}}, &commandFlags{}
	f.SortFlags = false
	f.StringVar(&p.Language, "lang", "", "the `language`: js, ts, python or wasm (default: by the file's ending, or js)")
	aliasFlag(cmd, "lang", "language")
	file := f.StringP("file", "f", "", "take the code from this `file`")
	inputs := f.StringArray("input", nil, "give it a variable, as `NAME=JSON`, or NAME=@FILE; a word is text")
	f.Var(durationFlag(&timeout), "timeout", "end it after this `duration`, with the time of its calls (default 10s)")
	f.Var(sizeFlag(&memory), "memory", "limit its memory to this `size` (default 64MiB)")
	f.Var(sizeFlag(&output), "max-output", "limit what it prints, and also its value, each to this `size` (default 1MiB)")
	calls := f.Uint("max-calls", 256, "limit its calls of functions to this `number`")
	f.StringVar(&flags.source, "contract", "", "let it call the functions of this `contract`, through a new sandbox")
	f.StringArrayVar(&flags.copies, "copy", nil, "with --contract, copy this file or `directory` into that sandbox, as for an MCP server")
	f.StringVar(&how.receipt, "receipt", "", "with --contract, write that sandbox's receipt to this `file`")
	existing := f.StringP("sandbox", "s", "", "let it call the functions of the sandbox with this `name` or ID")
	declarations := f.Bool("declarations", false, "run nothing, and print the functions' declarations, for a prompt")
	out := NewOutput(cmd)
	_ = cmd.RegisterFlagCompletionFunc("lang", cobra.FixedCompletions([]string{client.JavaScript, client.TypeScript, client.Python, client.WebAssembly}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("contract", completeContracts)
	_ = cmd.RegisterFlagCompletionFunc("sandbox", completeSandboxes(math.MaxInt))

	use := func(ctx context.Context, e evaluator) error {
		if *declarations {
			return declare(ctx, e, p.Language, out)
		}
		outcome, err := e.Eval(ctx, p)
		if client.HasReason(err, client.Building) {
			if _, err = buildBuiltIn(ctx, a.opened, contract.Contract{}.WithDefaults().Template, false); err == nil {
				outcome, err = e.Eval(ctx, p)
			}
		}
		if err != nil {
			return err
		}
		return showOutcome(outcome, out)
	}
	inSandbox := func(ctx context.Context, sb *client.Sandbox) error { return use(ctx, sb) }
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch given := len(args) + min(len(*file), 1); {
		case *declarations && (given > 0 || flags.source+*existing == ""):
			return usageError(cmd, "--declarations takes --contract or --sandbox, and no code")
		case !*declarations && given != 1:
			return usageError(cmd, "give either the code, in quotes, or --file")
		case f.Changed("contract") && f.Changed("sandbox"):
			return usageError(cmd, "give only one of --contract and --sandbox")
		case !f.Changed("contract") && (f.Changed("copy") || f.Changed("receipt")):
			return usageError(cmd, "--copy and --receipt are for the sandbox of --contract; a program has no files")
		case !*declarations:
			err = readProgram(&p, *file, args)
		}
		if err == nil {
			p.Inputs, err = readInputs(*inputs)
		}
		p.Timeout, p.Memory, p.MaxOutput, p.MaxCalls = time.Duration(timeout), int64(memory), int64(output), cmp.Or(int(min(*calls, math.MaxInt32)), -1)
		switch {
		case err != nil:
			return err
		case f.Changed("contract"):
			return a.temporary(cmd.Context(), flags, how, inSandbox)
		case f.Changed("sandbox"):
			return a.withSandbox(func(ctx context.Context, sb *client.Sandbox, _ []string) error { return inSandbox(ctx, sb) })(cmd, []string{*existing})
		}
		return a.withClient(func(ctx context.Context, c *client.Client, _ []string) error { return use(ctx, c) })(cmd, nil)
	}
	return cmd
}

func readProgram(p *client.Program, file string, args []string) error {
	if len(args) > 0 {
		if args[0] != standardStream && !strings.EqualFold(p.Language, client.WebAssembly) {
			if _, err := os.Stat(args[0]); err == nil && programEndings[filepath.Ext(args[0])] != "" {
				return fmt.Errorf("%s is a file, and CODE is the code itself; use --file", args[0])
			}
			p.Code = plain.Decode([]byte(args[0]))
			return nil
		}
		file = args[0]
	}
	data, err := readAtMost(file, wire.MaxModule+1) // the server refuses one that is too large
	if p.Language = cmp.Or(p.Language, programEndings[strings.ToLower(filepath.Ext(file))]); strings.EqualFold(p.Language, client.WebAssembly) {
		p.Module = data
	} else if p.Code = plain.Decode(data); !utf8.ValidString(p.Code) {
		return fmt.Errorf("%s is not UTF-8; save it as that, or for a module give --lang wasm", file)
	}
	return err
}

func readInputs(list []string) (map[string]any, error) {
	pairs, err := parsePairs("--input", list, false)
	inputs := map[string]any{}
	for name, text := range pairs {
		if file, ok := strings.CutPrefix(text, "@"); ok {
			data, err := readAtMost(file, 2*wire.MaxValue+1)
			if err != nil {
				return nil, fmt.Errorf("--input %s: %w; for text that starts with @, write it as JSON, in double quotes", name, err)
			}
			if text = plain.Decode(data); strings.EqualFold(filepath.Ext(file), ".json") && !json.Valid([]byte(text)) {
				return nil, fmt.Errorf("--input %s: %s is not JSON: %w", name, file, json.Unmarshal([]byte(text), new(any)))
			}
		} else if strings.IndexAny(text, "[{") == 0 && !json.Valid([]byte(text)) {
			return nil, fmt.Errorf("--input %s is not JSON: %w; for text, put it in double quotes", name, json.Unmarshal([]byte(text), new(any)))
		}
		if inputs[name] = text; json.Valid([]byte(text)) {
			inputs[name] = json.RawMessage(text)
		}
	}
	return inputs, err
}

func declare(ctx context.Context, e evaluator, language string, out *Output) error {
	d, err := e.Declare(ctx)
	if err != nil {
		return err
	} else if len(d.Functions) == 0 {
		warn("the contract has no functions")
	}
	text := d.TypeScript
	if strings.HasPrefix(strings.ToLower(language), "py") {
		text = d.Python
	}
	return out.Print(d, strings.TrimSuffix(text, "\n"))
}

func showOutcome(o client.Outcome, out *Output) (err error) {
	if out.JSON {
		err = out.Print(o, "")
	} else {
		text := bytes.NewBufferString(o.Output)
		if len(o.Value) > 0 {
			if o.Output != "" && !strings.HasSuffix(o.Output, "\n") {
				text.WriteByte('\n')
			}
			fmt.Fprintln(text, string(o.Value))
		}
		if _, err = text.WriteTo(printable{os.Stdout}); o.Err() != nil {
			warn("%s", strings.TrimSuffix(o.Err().Error()+"\n  "+strings.ReplaceAll(o.Trace, "\n", "\n  "), "\n  "))
		}
	}
	switch {
	case err != nil || o.Cause == client.RunReturned:
		return err
	case o.Cause == client.RunTimedOut || o.Cause == client.RunKilled || o.Cause == client.RunFunctionTimedOut:
		return Status(statusTimedOut)
	}
	return Status(1)
}
