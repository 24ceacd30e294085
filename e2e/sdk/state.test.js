import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'

import { eachSDK, inVMs, sh, until } from './support.js'
import { checkSchemas, control, create, run, send } from './wire.js'

const bootID = (sbx) => sh(sbx, 'cat /proc/sys/kernel/random/boot_id')
const mark = (sbx, word) => sh(sbx, `echo ${word} | tee mark /dev/shm/mark`)
const marks = (sbx) => sh(sbx, 'echo files=$(cat mark) memory=$(cat /dev/shm/mark)')

eachSDK('state', ({ sdk, create, isNewest }) => {
  const { Sandbox, Volume } = sdk
  const state = async (sbx) => (await sbx.getInfo()).state

  test('a pause keeps processes, and their commands can be attached again', async (t) => {
    const metadata = { test: randomUUID() }
    const sbx = await create(t, { envs: { V: 'kept' }, metadata })
    const boot = await bootID(sbx)
    const before = await sbx.commands.run('read line; echo $V $line', { background: true, stdin: true })
    assert.deepEqual([await sbx.pause(), await sbx.pause(), await state(sbx), await sbx.isRunning()], [true, false, 'paused', false])
    await assert.rejects(before.wait())
    await assert.rejects(sh(sbx, 'true'))
    const listed = async (state) => (await Sandbox.list({ query: { metadata, state } }).nextItems()).length
    assert.deepEqual([await listed(['paused']), await listed(['running']), await listed(undefined)], [1, 0, 1])

    await sbx.connect()
    assert.deepEqual((await sbx.commands.list()).map((c) => c.pid), [before.pid])
    const again = await sbx.commands.connect(before.pid)
    await sbx.commands.sendStdin(before.pid, 'on\n')
    assert.deepEqual([(await again.wait()).stdout, await bootID(sbx)], ['kept on\n', boot])

    await mark(sbx, 'a')
    await sbx.pause({ keepMemory: false })
    assert.equal(await marks(await Sandbox.connect(sbx.sandboxId)), 'files=a memory=')
    assert.notEqual(await bootID(sbx), boot)
    await sbx.pause()
    assert.deepEqual([await sbx.kill(), await listed(undefined)], [true, 0])
  })

  test('it pauses at its timeout, and a request resumes it', async (t) => {
    const sbx = await create(t, { lifecycle: { onTimeout: 'pause', autoResume: true } })
    await mark(sbx, 'a')
    await sbx.setTimeout(1)
    await until(async () => (await state(sbx)) === 'paused')
    assert.deepEqual(new Set(await Promise.all(Array.from({ length: 10 }, () => marks(sbx)))), new Set(['files=a memory=a']))
    const { endAt, lifecycle } = await sbx.getInfo()
    assert.deepEqual([Math.round((endAt - Date.now()) / 60_000), lifecycle], [5, { onTimeout: 'pause', autoResume: true }])
  })

  test('snapshots and forks', async (t) => {
    const [sbx, name] = [await create(t), `s-${randomUUID()}`]
    await mark(sbx, 'a')
    const [unnamed, named] = [await sbx.createSnapshot(), await sbx.createSnapshot({ name })]
    await mark(sbx, 'b')
    assert.deepEqual(await sbx.listSnapshots().nextItems(), [named, unnamed])
    for (const id of [unnamed.snapshotId, named.snapshotId, name]) assert.equal(await marks(await create(t, id)), 'files=a memory=a')

    const forks = await sbx.fork({ count: 2 })
    await mark(forks[0], 'c')
    assert.deepEqual(await Promise.all([sbx, ...forks].map(marks)), ['files=b memory=b', 'files=c memory=c', 'files=b memory=b'])
    await Promise.all(forks.map((f) => f.kill()))
    if (isNewest) {
      await sbx.createSnapshot({ name, mode: 'filesystem' })
      assert.equal(await marks(await create(t, name)), 'files=b memory=')
    }
    for (const { snapshotId } of [named, unnamed]) assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false])
    assert.deepEqual(await sbx.listSnapshots().nextItems(), [])
  })

  test('volumes', async (t) => {
    const volume = await Volume.create(`v-${randomUUID()}`)
    assert.ok((await Volume.list()).some((v) => v.volumeId === volume.volumeId))
    await assert.rejects(volume.writeFile('/a/b/f', 'x'), sdk.VolumePathNotFoundError)
    assert.partialDeepStrictEqual(await volume.makeDir('/a/b', { force: true }), { path: '/a/b', type: 'directory', uid: 1000 })
    assert.partialDeepStrictEqual(await volume.writeFile('/a/b/f', 'outside', { mode: 0o640, gid: 7 }), { name: 'f', size: 7, mode: 0o640, gid: 7 })
    await assert.rejects(volume.writeFile('/a/b/f', 'again'), /exists/)
    assert.equal((await volume.updateMetadata('/a/b/f', { mode: 0o600 })).mode, 0o600)

    if (inVMs) return assert.rejects(create(t, { volumeMounts: { '/mnt/v': volume } }), /400: mounts: volume .* isolation: vm/)
    const sbx = await create(t, { volumeMounts: { '/mnt/v': volume } })
    assert.equal(await sh(sbx, 'cd /mnt/v; cat a/b/f; echo inside > a/g; ln -s /etc/passwd link'), 'outside')
    const other = await Volume.connect(volume.volumeId)
    assert.equal(await other.readFile('/a/g'), 'inside\n')
    assert.deepEqual((await other.list('/', { depth: 2 })).map((e) => `${e.path} ${e.type}`), ['/a directory', '/a/b directory', '/a/g file', '/link symlink'])
    await assert.rejects(other.readFile('/link'), sdk.VolumePathNotFoundError)
    await other.remove('/a')
    assert.equal(await other.exists('/a/g'), false)
    await assert.rejects(new Volume(volume.volumeId, volume.name, 'wrong').list('/'), /token/)

    await assert.rejects(Volume.destroy(volume.volumeId), new RegExp(sbx.sandboxId))
    await sbx.kill()
    assert.deepEqual([await Volume.destroy(volume.volumeId), await Volume.destroy(volume.volumeId)], [true, false])
  })
})

test('the same routes as Python calls them', async (t) => {
  const one = '/sandboxes/{sandboxID}'
  const { json: volume } = await control('POST', '/volumes', { body: { name: 'wire' }, status: 201 })
  await control('POST', '/volumes', { body: { name: 'no good' }, status: 400 })
  await control('GET', '/volumes', { status: 200 })
  await control('GET', '/volumes/{volumeID}', { id: volume.volumeID, status: 200 })
  const volumeMounts = inVMs ? [] : [{ name: 'wire', path: '/v' }]
  const sbx = await create(t, { autoPause: true, autoPauseMemory: false, volumeMounts })
  const { id } = sbx
  const detail = async () => (await control('GET', one, { id, status: 200 })).json

  await control('POST', `${one}/snapshots`, { id, body: { name: 'Wire:v1' }, status: 201 })
  assert.equal((await control('GET', '/snapshots', { query: '?name=wire:v1', status: 200 })).json.length, 1)
  assert.equal((await control('POST', `${one}/fork`, { id, body: { timeout: 1 }, status: 201 })).json.length, 1)
  await control('POST', `${one}/pause`, { id, status: 204 })
  await control('POST', `${one}/pause`, { id, body: {}, status: 409 })
  await control('POST', `${one}/fork`, { id, body: {}, status: 409 })
  assert.partialDeepStrictEqual(await detail(), { state: 'paused', pauseMode: 'full', ...(inVMs ? {} : { volumeMounts }) })
  await control('GET', '/v2/sandboxes', { query: '?state=paused', status: 200 })
  await control('GET', `${one}/metrics`, { id, status: 200 })
  assert.equal((await send('GET', '/health', sbx.headers)).status, 502)
  assert.equal((await control('POST', `${one}/resume`, { id, body: {}, status: 201 })).json.envdAccessToken, sbx.envdAccessToken)

  await control('POST', `${one}/timeout`, { id, body: { timeout: 0 }, status: 204 })
  await until(async () => (await detail()).pauseMode === 'filesystem')
  await control('POST', `${one}/connect`, { id, body: { timeout: 60 }, status: 201 })
  assert.equal(await run(sbx, 'ls -d /v 2>/dev/null; true'), inVMs ? '' : '/v')
  assert.deepEqual(checkSchemas(), [])
})
