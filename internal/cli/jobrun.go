package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/harbor"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/workspace"
)

// batchFlags are those that `job run`, `job prepare` and `map` all have.
type batchFlags struct {
	*contractFlags
	settings     client.JobSettings
	labels, envs []string
	setup        string
	timeout      contract.Duration
}

func newBatchFlags(cmd *cobra.Command) *batchFlags {
	b, f := &batchFlags{contractFlags: newContractFlags(cmd)}, cmd.Flags()
	_ = f.MarkHidden("gpus") // a job is refused them, with the reason
	addMeterFlags(cmd, &b.override.Budget)
	f.StringVar(&b.settings.Name, "name", "", "give the job a `name`, which works wherever its ID does")
	f.StringArrayVarP(&b.labels, "label", "l", nil, "add a label to each sandbox, as `KEY=VALUE`")
	f.StringArrayVarP(&b.envs, "env", "e", nil, "set a variable, as `KEY=VALUE`, or KEY to pass on your own")
	f.StringVar(&b.setup, "setup", "", "run this shell `command` once, as root, before the snapshot")
	return b
}

// addPace adds the flags of a job that runs by itself.
func (b *batchFlags) addPace() {
	f := b.cmd.Flags()
	f.Int32VarP(&b.settings.Concurrency, "concurrency", "n", 4, "run this `number` at once")
	f.Int32Var(&b.settings.Retries, "retries", 3, "after a fault of the platform, or a model's rate limit, try again this `number` of times")
}

// termsOf checks the flags, and returns the contract and the variables that they ask for.
func (a *app) termsOf(ctx context.Context, b *batchFlags) (terms contract.Contract, env map[string]string, err error) {
	if b.cmd.Flags().Changed("concurrency") && b.settings.Concurrency < 1 {
		return terms, nil, usageError(b.cmd, "--concurrency is at least 1")
	}
	terms, err = a.contractOf(ctx, b.contractFlags)
	var labelErr, envErr error
	b.settings.Labels, labelErr = parsePairs("--label", b.labels, false)
	env, envErr = parsePairs("--env", b.envs, true)
	return terms, env, cmp.Or(err, terms.Validate(), labelErr, envErr)
}

// taskFlags say which tasks a job has, and how it changes them.
type taskFlags struct {
	*batchFlags
	include, exclude, modelHosts []string
	limit                        int
	timeScale                    float64
	build                        bool
}

func newTaskFlags(cmd *cobra.Command) *taskFlags {
	t, f := &taskFlags{}, cmd.Flags()
	f.StringArrayVarP(&t.include, "filter", "i", nil, "take only the tasks whose name or folder has this `pattern`, with * and ?")
	f.StringArrayVarP(&t.exclude, "exclude", "x", nil, "leave out the tasks that have this `pattern`")
	f.IntVar(&t.limit, "limit", 0, "take only the first `number` of tasks")
	t.batchFlags = newBatchFlags(cmd)
	f.BoolVar(&t.settings.IsolateVerifier, "isolate-verifier", false, "verify in a fresh sandbox with the agent's files, where nothing of the agent's runs")
	f.Var(durationFlag(&t.timeout), "timeout", "give the agent this `duration`, in place of the task's")
	f.Float64Var(&t.timeScale, "timeout-multiplier", 1, "multiply each of the task's timeouts by this `number`")
	f.BoolVar(&t.build, "build", false, "build a task's Dockerfile even if it names a docker_image")
	f.StringArrayVar(&t.modelHosts, "model-host", nil, "also count the tokens, and heed the rate limits, of the model at this `host`")
	for name, usage := range map[string]string{
		"cpu":    "limit CPU to this `number` of cores (default: the task's, or 1)",
		"memory": "limit memory to this `size` (default: the task's, or 2GiB)",
		"disk":   "limit written files to this `size` (default: the task's, or 10GiB)",
		"allow":  "also let the agent reach what this `rule` names; see forkpen net allow --help",
		"net":    "give every phase one network of this `mode`, in place of the task's: closed, ask or open",
	} {
		f.Lookup(name).Usage = usage
	}
	return t
}

// modelHosts are where a job reads the token counts of calls to models, and sees rate limits.
var modelHosts = []string{"api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "openrouter.ai", "*.openai.azure.com"}

const tasksHelp = `TASKS is a task in Harbor's format, a folder of them, or a git URL, which may end
in #REF or #REF:FOLDER.`

func (a *app) jobRun() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run TASKS [flags] [-- COMMAND [ARG...]]", Short: "Run an agent on tasks, and score it",
		Long: `Run an agent on tasks, and score it. ` + tasksHelp + `

The agent is oracle, which runs each task's own solution; nop, which does nothing; a
profile of "forkpen agent", with its own arguments after --; or any command. A command
has the instruction on its standard input, in $FORKPEN_INSTRUCTION, and in place of
an argument {prompt}.

The server runs the job, so it outlives this command; Ctrl-C cancels it. The exit
status is 1 if a task is broken, or a trial is left with no score.`,
		Example: `  forkpen job run tasks --agent oracle
  forkpen job run tasks --agent claude --model claude-haiku-4-5 --attempts 5 --concurrency 16
  forkpen job run tasks --copy my-agent --secret openai -- python /agent/main.py {prompt}`,
		DisableFlagsInUseLine: true,
	}
	f := cmd.Flags()
	f.SortFlags = false
	who := newJobAgent(cmd)
	attempts := f.Int32P("attempts", "k", 1, "run each task this `number` of times")
	watch := newJobWatch(cmd, true)
	t := newTaskFlags(cmd)
	t.addPace()
	f.BoolVar(&t.settings.KeepFailed, "keep-failed", false, "keep a snapshot of each trial that does not pass, for job shell")
	f.StringArrayVar(&t.settings.ApproveBefore, "approve-before", nil, "wait for a person before this `phase`: agent, verifier, or a step's name")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); len(args) == 0 || dash == 0 || dash > 1 || dash < 0 && len(args) > 1 {
			return usageError(cmd, "give one TASKS, and a command or the agent's own arguments after --")
		} else if t.settings.Attempts = *attempts; *attempts < 1 {
			return usageError(cmd, "--attempts is at least 1")
		} else if err := cmp.Or(who.choose(args[1:]), watch.check(cmd)); err != nil {
			return err
		}
		c, created, _, err := a.startJob(cmd.Context(), t, args[0], who)
		if err != nil {
			return err
		}
		job := created.Job
		warn("job %s: %s of %s, %d at a time", job.Settings.Name, amount(int(job.Trials), "trial"), amount(int(job.Tasks), "task"), min(job.Settings.Concurrency, created.MaxTrials))
		if job.Settings.Concurrency > created.MaxTrials {
			warn("that is the server's --max-trials")
		}
		if created.TotalBytes > 1<<30 {
			warn("its %s take about %s of the server's disk, and %s at one time; %s is free",
				amount(int(created.Environments), "environment"), size(created.TotalBytes), size(created.PeakBytes), size(created.FreeBytes))
		}
		if len(t.settings.ApproveBefore) > 0 {
			warn("`forkpen approval ls` shows the trials that wait for you")
		}
		return watch.own(cmd.Context(), c, job)
	}
	return cmd
}

func (a *app) jobPrepare() *cobra.Command {
	cmd := &cobra.Command{
		Use: "prepare TASKS", Short: "Make a job for a training loop that drives episodes itself",
		Long:    "Make a job that runs no trial, and list its tasks. A program then resets, steps, branches\nand scores episodes of them, until `forkpen job rm`. " + tasksHelp,
		Example: "  forkpen job prepare tasks --name train --isolate-verifier", Args: Arguments(1, 1),
	}
	t, out := newTaskFlags(cmd), NewOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, created, tasks, err := a.startJob(cmd.Context(), t, args[0], &jobAgent{name: "episodes"})
		if err != nil {
			return err
		}
		warn("job %s is ready for episodes of these tasks; the first of each waits until its environment is built", created.Job.Settings.Name)
		var names []string
		for _, task := range tasks {
			names = append(names, plain.Text(task.Name))
		}
		if err = out.Print(map[string]any{"job": asJSON(created.Job), "tasks": tasks}, strings.Join(names, "\n")); err == nil && len(tasks) < int(created.Job.Tasks) {
			err = Status(1)
		}
		return err
	}
	return cmd
}

// A listedTask is one that can run.
type listedTask struct {
	Name        string `json:"name"`
	Instruction string `json:"instruction"`
}

// startJob reads the tasks here, and sends them.
func (a *app) startJob(ctx context.Context, t *taskFlags, place string, who *jobAgent) (c *client.Client, created *client.NewJob, tasks []listedTask, err error) {
	if t.limit < 0 || t.cmd.Flags().Changed("limit") && t.limit == 0 {
		return nil, nil, nil, usageError(t.cmd, "--limit is at least 1")
	} else if !(t.timeScale > 0) || math.IsInf(t.timeScale, 0) {
		return nil, nil, nil, usageError(t.cmd, "--timeout-multiplier is more than 0")
	}
	terms, env, err := a.termsOf(ctx, t.batchFlags)
	if err != nil {
		return nil, nil, nil, err
	}
	dataset, err := harbor.Open(ctx, place)
	defer dataset.Close() //nolint:staticcheck // Open returns one with an error too
	if err == nil {
		err = dataset.Pick(t.include, t.exclude, t.limit)
	}
	if err == nil {
		c, err = a.connectOnce(ctx)
	}
	if err != nil {
		return nil, nil, nil, err
	}
	status, err := c.Status(ctx)
	if err = cmp.Or(err, who.addTerms(ctx, c, &terms)); err != nil {
		return nil, nil, nil, err
	}
	terms.Evidence.ModelHosts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(terms.Evidence.ModelHosts, modelHosts, t.modelHosts))))
	o := harbor.Options{
		Agent: who.Agent, Env: env, Placeholders: map[string]string{}, Setup: t.setup, TimeScale: t.timeScale, AgentTimeout: time.Duration(t.timeout), Build: t.build, Arch: status.Arch,
	}
	for _, s := range terms.Secrets {
		o.Placeholders[s.Variable()] = contract.Placeholder(s.Name)
	}
	if dataset.Remote {
		o.CheckName = func(name string) error {
			if found, err := c.Template(ctx, name); err == nil && !found.BuiltIn {
				return fmt.Errorf("it starts from %s, which is a template of yours; to allow that, clone the tasks and run them from the folder", name)
			}
			return nil
		}
	}
	t.describe(dataset, who, terms, env)
	created, err = c.CreateJob(ctx, &t.settings, func(w *client.JobWriter) (err error) {
		if o.AddArchive = w.AddArchive; who.copy != "" {
			o.Agent.Files, err = addTree(w, who.copy)
		}
		if err == nil {
			tasks, err = addTasks(w, dataset, o)
		}
		return err
	})
	return c, created, tasks, err
}

// describe fills in what the disclosure says.
func (t *taskFlags) describe(dataset *harbor.Dataset, who *jobAgent, terms contract.Contract, env map[string]string) {
	s := &t.settings
	s.Contract, s.Agent, s.Model, s.Source, s.Commit = string(terms.JSON()), plain.Short(who.name, 500), who.model, dataset.Source, dataset.Commit
	if s.Name == "" {
		where, _ := filepath.Abs(strings.TrimSuffix(strings.Split(dataset.Source, "#")[0], ".git"))
		s.Name = fmt.Sprintf("%s-%s-%s", workspace.Slug(filepath.Base(where), 40), workspace.Slug(who.name, 16), time.Now().Format("20060102-150405"))
	}
	for name := range strings.FieldsSeq("timeout timeout-multiplier build setup cpu memory disk processes time net allow deny") {
		if f := t.cmd.Flags().Lookup(name); f != nil && f.Changed {
			s.Overrides = append(s.Overrides, plain.Short("--"+name+" "+flagText(f), 500))
		}
	}
	add := func(flag, value string) {
		if value != "" {
			s.Overrides = append(s.Overrides, plain.Short(flag+" "+value, 1000))
		}
	}
	add("--contract", t.source)
	add("--copy", who.copy)
	add("--env", strings.Join(slices.Sorted(maps.Keys(env)), ","))
	add("--secret", strings.Join(t.secrets, ","))
	add("--", who.arguments)
}

// addTasks sends them all, and fails only if none can run.
func addTasks(w *client.JobWriter, dataset *harbor.Dataset, o harbor.Options) (tasks []listedTask, _ error) {
	var ignored []string
	for _, task := range dataset.Tasks {
		spec := task.Spec(o)
		if spec.Broken != "" && len(dataset.Tasks) == 1 {
			return nil, fmt.Errorf("task %s cannot run: %s", spec.Name, spec.Broken)
		} else if spec.Broken != "" {
			warn("task %s cannot run: %s", spec.Name, spec.Broken)
		} else {
			tasks = append(tasks, listedTask{spec.Name, spec.Steps[0].Instruction})
		}
		for _, key := range task.Unknown {
			if !slices.Contains(ignored, key) {
				ignored = append(ignored, key)
				warn("task %s: the key %s of task.toml has no effect", spec.Name, key)
			}
		}
		if err := w.AddTask(spec); err != nil {
			return nil, err
		}
	}
	if len(tasks) == 0 {
		return nil, fmt.Errorf("none of the %d tasks can run", len(dataset.Tasks))
	}
	return tasks, nil
}
