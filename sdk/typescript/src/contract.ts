// A contract has the same keys here as in a file, so one can be moved between the two.

/** Such as `512MiB` or `1.5GB`. */
export type Size = `${number}${'B' | 'KB' | 'MB' | 'GB' | 'TB' | `${'Ki' | 'Mi' | 'Gi' | 'Ti'}${'B' | ''}`}`

/** Such as `90s`, `1h30m` or `1.5d`. */
export type Duration = `${number}${'d' | 'h' | 'm' | 's' | 'us' | 'ns'}${string}`

/** Picks connections or, with `methods` or `paths`, HTTP requests. As text it is `[METHOD,… ][https://]HOST[:PORT,…][/PATH]`, or a preset. */
export type Rule =
  | string
  | {
      /** A name that stands for several hosts, such as `pip` or `github`. */
      preset?: string
      /** A name, `*.name`, `*`, an address or a range of them. */
      host?: string
      /** Ports, and ranges such as `8000-8999`. By default 80 and 443; in a rule that denies, all. */
      ports?: readonly (number | string)[]
      methods?: readonly string[]
      /** `*` stands for any text. */
      paths?: readonly string[]
      /** In a rule that allows: each of its requests is held for a person. */
      approval?: 'required'
    }

/** What a sandbox may reach where no rule applies. With `ask`, an HTTP request is held for approval. */
export type NetworkMode = 'closed' | 'ask' | 'open' | 'learn'

/** What a sandbox may reach. A rule that denies beats every rule that allows. */
export interface NetworkPolicy {
  mode?: NetworkMode
  allow?: readonly Rule[]
  deny?: readonly Rule[]
  /** Requests that need approval, whatever allows them. It allows nothing. */
  hold?: readonly Rule[]
  /** Set on every HTTPS request to a host. A value may have `${secrets.NAME}`. */
  headers?: readonly { host: string; name: string; value: string }[]
  proxy?: { url: string; password?: string; ca?: string; server_name?: string }
  limits?: { connections?: number; connection_rate?: number; bandwidth?: Size; bytes?: Size; approval_wait?: Duration }
}

/** Allows pushes to one repository. It needs no network rule. */
export interface Push {
  /** `HOST[:PORT]/PATH`, with or without `.git`. */
  repo: string
  /** Full names, in which `*` stands for any text. */
  refs: readonly string[]
  /** Lets it delete those refs too. */
  delete?: boolean
}

/** A shell command that a sandbox keeps running, and starts again whenever it boots. */
export interface Service {
  name: string
  command: string
  dir?: string
  user?: string
}

/** What a sandbox may use over its whole life. */
export interface Budget {
  /** On the clock, from its first start, asleep or not. */
  time?: Duration
  cpu_time?: Duration
  /** What it sends through the gateway. */
  egress?: Size
  /** Those of its forks count too. 0 allows none. */
  forks?: number
  /** In US dollars, under the server's rate card. */
  cost?: number
}

/** What a receipt has beyond what every one does. */
export interface Evidence {
  /** Patterns of the absolute paths whose files are kept when the sandbox ends. */
  artifacts?: readonly string[]
  /** List the files that it changed. */
  diff?: boolean
  /** Record every program that it executes. */
  executions?: boolean
  /** Record each call to a model at these hosts, with its tokens. */
  model_hosts?: string[]
}

/** A JSON Schema, of draft 2020-12 or 7. */
export type JsonSchema = Readonly<Record<string, unknown>>

/** What programs of the micro runtime can call: a `url`, or the tools of an MCP server. It allows nothing that the network does not. */
export interface ContractFunction {
  name: string
  description?: string
  /** In its path, `{NAME}` stands for a member of the input. */
  url?: string
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'
  input?: JsonSchema
  output?: JsonSchema
  /** A server, by a shell `command` that runs it in the sandbox or by its `url`. With `tools`, only those can be called. */
  mcp?: { command?: string; url?: string; tools?: readonly string[] }
}

/** What a sandbox may do. What is left out takes its default, and what cannot be honoured is refused. */
export interface Contract {
  version?: 1
  name?: string
  /** NAME, NAME:TAG or NAME:BUILD. */
  template?: string
  isolation?: 'gvisor' | 'vm'
  resources?: { cpu?: number; memory?: Size; disk?: Size; processes?: number; gpus?: number }
  state?: {
    /** `durable` makes it a workspace, whose files are written to the host's disk as it goes. */
    disk?: 'scratch' | 'durable'
    idle?: { after?: Duration; then?: 'pause' | 'stop' | 'delete' | 'stay' }
    on_timeout?: 'delete' | 'pause' | 'stop'
    wake?: 'always' | 'paused' | 'never'
    /** A shell command that runs each time that it wakes. */
    on_wake?: string
    /** How long it may sleep, and how long its snapshots last. */
    keep?: Duration
  }
  /** Each has a `volume` by name, or a folder of the `host`. `protect` has names directly in that folder which it can only read. */
  mounts?: readonly { volume?: string; host?: string; path: string; read_only?: boolean; protect?: readonly string[] }[]
  services?: readonly Service[]
  network?: NetworkPolicy
  /** Those for which it gets a placeholder. */
  secrets?: readonly { name: string; env?: string; hosts?: readonly string[] }[]
  /** With `push`, even an empty one, the gateway refuses every other push that it sees. */
  git?: { push?: readonly Push[] }
  ingress?: { access?: 'private' | 'public'; host?: string; https_ports?: readonly number[] }
  budget?: Budget
  evidence?: Evidence
  functions?: readonly ContractFunction[]
}

/** Returns a contract as the API takes it. Text is YAML or JSON. */
export function contractText(contract: Contract | string = ''): string {
  return typeof contract === 'string' ? contract : JSON.stringify(contract)
}

/** Reads a contract as the API gives it. */
export function contractOf(json: string): Contract {
  return JSON.parse(json || '{}') as Contract
}
