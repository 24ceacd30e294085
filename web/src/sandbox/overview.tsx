import { timestampMs } from '@bufbuild/protobuf/wkt'
import { State, type Sample, type Sandbox } from '#gen/sandbox'
import type { VNode } from 'preact'

import { api } from '../api'
import { actorName, bytes, count, plural } from '../format'
import { useLive } from '../live'
import { to } from '../route'
import { Card, Facts, Loaded, Notice, When } from '../ui/layout'
import { LinePlot } from '../ui/plots'
import { isOver, Labels, SandboxLink, templateOf } from '../ui/sandbox'
import { Recent } from './timeline'

function Plots({ sandbox: { id, resources } }: { sandbox: Sandbox }): VNode {
  return (
    <Loaded live={useLive((o) => api.sandboxes.listSamples({ sandbox: id }, o), [id], 5000)}>
      {({ samples }) => {
        const points = (of: (sample: Sample) => number | bigint): [number, number][] => samples.map((s) => [s.time ? timestampMs(s.time) : 0, Number(of(s))])
        return (
          <div class="columns thirds">
            <LinePlot title="CPU, in cores" points={points((s) => s.cpu)} limit={resources?.cpu ?? 1} format={(n) => count(n, 2)} />
            <LinePlot title="Memory" points={points((s) => s.memory)} limit={Number(resources?.memoryBytes)} format={bytes} />
            <LinePlot title="Disk" points={points((s) => s.disk)} limit={Number(resources?.diskBytes)} format={bytes} />
          </div>
        )
      }}
    </Loaded>
  )
}

export function Overview({ sandbox: s }: { sandbox: Sandbox }): VNode {
  const r = s.resources
  return (
    <>
      {!s.limitsEnforced && <Notice tone="warn">This server does not hold or measure CPU and memory.</Notice>}
      {s.state === State.RUNNING && s.limitsEnforced && <Plots sandbox={s} />}
      <div class="columns">
        <Card title="About">
          <Facts
            of={{
              ID: <code>{s.id}</code>,
              Template: <a href={to('templates', s.template.split(':')[0] ?? '', s.build)}>{templateOf(s)}</a>,
              Limits: r && `${plural(r.cpu, 'core')}, ${bytes(r.memoryBytes)} of memory, ${plural(r.processes, 'process')}${r.gpus ? `, ${plural(r.gpus, 'GPU')}` : ''}`,
              Disk: r && `${bytes(r.diskBytes)}, ${s.diskQuota ? 'durable' : 'scratch'}`,
              Created: (
                <>
                  <When time={s.createdAt} />, by {actorName(s.creator)}
                </>
              ),
              'Forked from': s.sourceSandbox && <SandboxLink id={s.sourceSandbox} />,
              Timeout: !isOver(s) && (s.deadline ? <When time={s.deadline} /> : 'none'),
              'Kept until': s.keptUntil && <When time={s.keptUntil} />,
              Ended: s.endedAt && <When time={s.endedAt} />,
              Labels: Object.keys(s.labels).some((key) => !key.startsWith('forkpen.')) && <Labels of={s.labels} />,
            }}
          />
        </Card>
        <Card title="Lately" actions={<a href={to('sandboxes', s.id, 'timeline')}>All of the timeline</a>} flush>
          <Recent sandbox={s} />
        </Card>
      </div>
    </>
  )
}
