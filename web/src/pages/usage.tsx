import { timestampFromMs, timestampMs } from '@bufbuild/protobuf/wkt'
import type { Quota } from '#gen/tenant'
import type { GetUsageResponse } from '#gen/usage'
import type { VNode } from 'preact'

import { api } from '../api'
import { bytes, count, dollars, line, span } from '../format'
import { useLive } from '../live'
import { useQuery } from '../route'
import { Choice, Search } from '../ui/controls'
import { Card, Figures, Loaded, Page } from '../ui/layout'
import { BarPlot } from '../ui/plots'
import { Table } from '../ui/table'

const HOUR = 3_600_000
const ranges = { day: { label: '24 hours', step: HOUR, steps: 24 }, week: { label: '7 days', step: 24 * HOUR, steps: 7 }, month: { label: '30 days', step: 24 * HOUR, steps: 30 } }
const MAX_GROUPS = 50

const meters: Record<string, string> = {
  creations: 'Sandboxes made',
  running: 'Time awake',
  cpu_active: 'CPU used',
  cpu_provisioned: 'CPU held',
  memory: 'Memory held',
  gpu: 'GPUs held',
  disk: 'Disk held',
  snapshots: 'Snapshots kept',
  volumes: 'Volumes kept',
  egress: 'Sent out',
  runs: 'Micro programs',
}

const units: Record<string, (quantity: number) => string> = {
  second: span,
  vcpu_second: (n) => `${count(n / 3600, 3)} core-hours`,
  gib_second: (n) => `${count(n / 3600, 3)} GiB-hours`,
  gpu_second: (n) => `${count(n / 3600, 3)} GPU-hours`,
  byte: bytes,
}

const quotas: { title: string; of: (quota: Quota) => number; format: (quantity: number) => string }[] = [
  { title: 'Sandboxes awake', of: (q) => Number(q.sandboxes), format: count },
  { title: 'Cores', of: (q) => q.cpu, format: (n) => count(n, 3) },
  { title: 'Memory', of: (q) => Number(q.memoryBytes), format: bytes },
  { title: 'GPUs', of: (q) => Number(q.gpus), format: count },
  { title: 'Storage', of: (q) => Number(q.storageBytes), format: bytes },
]

function total({ rows }: GetUsageResponse, meter: string, group?: string): string {
  const own = rows.filter((row) => row.meter === meter && (group === undefined || row.group === group))
  return (units[own[0]?.unit ?? ''] ?? count)(own.reduce((sum, row) => sum + row.quantity, 0))
}

function Groups({ from, rateCard }: { from: number; rateCard: string }): VNode {
  const [label, setLabel] = useQuery('label')
  const request = { from: timestampFromMs(from), groupBy: label.trim() ? `label:${label.trim()}` : 'key', priced: true, rateCard }
  return (
    <Card title={label ? 'The dearest, by label' : 'The dearest, by API key'} actions={<Search label="Or by this label" value={label} onChange={setLabel} />} flush>
      <Loaded live={useLive((o) => api.usage.getUsage(request, o), [request], 30_000)}>
        {(usage) => (
          <Table
            label="Costs by group"
            rows={usage.costs.toSorted((a, b) => b.usd - a.usd).slice(0, MAX_GROUPS)}
            id={(cost) => cost.group}
            columns={[
              { title: label ? 'Value' : 'Key', cell: (cost) => line(cost.group) || 'none', kind: 'wide' },
              { title: 'Sandboxes', cell: (cost) => total(usage, 'creations', cost.group), kind: 'minor number' },
              { title: 'Awake', cell: (cost) => total(usage, 'running', cost.group), kind: 'number' },
              { title: 'Cost', cell: (cost) => dollars(cost.usd), kind: 'number' },
            ]}
          />
        )}
      </Loaded>
    </Card>
  )
}

function Quotas(): VNode {
  return (
    <Card title="What the tenant holds now" flush>
      <Loaded live={useLive((o) => api.tenants.getTenant({}, o), [], 30_000)}>
        {({ tenant }) => (
          <Table
            label="Quotas"
            rows={quotas}
            id={({ title }) => title}
            columns={[
              { title: 'What', cell: ({ title }) => title, kind: 'wide' },
              { title: 'Held', cell: ({ of, format }) => format(tenant?.held ? of(tenant.held) : 0), kind: 'number' },
              { title: 'Quota', cell: ({ of, format }) => (tenant?.quota && of(tenant.quota) > 0 ? format(of(tenant.quota)) : 'no limit'), kind: 'number' },
            ]}
          />
        )}
      </Loaded>
    </Card>
  )
}

export function Usage(): VNode {
  const [range, setRange] = useQuery('range', 'week')
  const [rateCard, setRateCard] = useQuery('card')
  const { step, steps } = Object.entries(ranges).find(([name]) => name === range)?.[1] ?? ranges.week
  const from = (Math.floor(Date.now() / step) - steps + 1) * step
  const period = step === HOUR ? 'hour' : 'day'
  const live = useLive((o) => api.usage.getUsage({ from: timestampFromMs(from), period, priced: true, rateCard }, o), [from, period, rateCard], 30_000)
  return (
    <Page title="Usage" about="What your sandboxes have used, and what that would cost under a rate card. Times are in UTC.">
      <Loaded live={live}>
        {(usage) => {
          const costs = new Map(usage.costs.map((cost) => [cost.period && timestampMs(cost.period), cost.usd]))
          const bars = Array.from({ length: steps }, (_, i) => from + i * step).map((start) => ({
            label: new Date(start).toISOString().slice(0, step === HOUR ? 16 : 10).replace('T', ' '),
            value: costs.get(start) ?? 0,
          }))
          const cost = dollars(bars.reduce((sum, { value }) => sum + value, 0))
          return (
            <>
              <div class="filters">
                <Choice label="Time" options={Object.fromEntries(Object.entries(ranges).map(([name, { label }]) => [name, label]))} value={range} onChange={setRange} />
                <label class="row">
                  Rate card
                  <select value={usage.rateCard} onChange={(event) => setRateCard(event.currentTarget.value)}>
                    {[...new Set([usage.rateCard, ...usage.rateCards])].sort().map((name) => (
                      <option key={name}>{name}</option>
                    ))}
                  </select>
                </label>
              </div>
              <Figures of={{ Cost: cost, 'Sandboxes made': total(usage, 'creations'), 'Time awake': total(usage, 'running'), 'Sent out': total(usage, 'egress') }} />
              <BarPlot title={`Cost by ${period}`} bars={bars} format={dollars} />
              <div class="columns">
                <Card title="Meters" flush>
                  <Table
                    label="Meters"
                    rows={Object.entries(meters)}
                    id={([meter]) => meter}
                    columns={[
                      { title: 'Meter', cell: ([, title]) => title, kind: 'wide' },
                      { title: 'Used', cell: ([meter]) => total(usage, meter), kind: 'number' },
                    ]}
                  />
                </Card>
                <Groups from={from} rateCard={rateCard} />
              </div>
              <Quotas />
              {usage.leavesOut.length > 0 && (
                <Card title="What this card leaves out">
                  <ul class="points">
                    {usage.leavesOut.map((text) => (
                      <li key={text}>{text}</li>
                    ))}
                  </ul>
                </Card>
              )}
            </>
          )
        }}
      </Loaded>
    </Page>
  )
}
