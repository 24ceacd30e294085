// Uses the console in a real Chromium. TestConsole runs it.
import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { after, before, test } from 'node:test'

import { cli, inspect, launch, newPage, sh } from './pages.js'
import { until } from './support.js'

const { PROGRAM, SCRATCH, TEST_CONTROL, TEST_REPOSITORY, TEST_TASKS } = process.env
const MARKUP = '<img src=x onerror=alert(1)>'

const about = async (name) => JSON.parse(await cli('ls', '--all', '--json')).find((s) => s.name === name)

let browser, page, work
before(async () => {
  browser = await launch()
  page = await newPage(browser)
})
after(() => browser.close())

let broken = false
/** A test that goes on from where the one before has left the console. */
function step(name, run) {
  test(name, async (t) => {
    if (broken) return t.skip('an earlier step has failed')
    broken = true
    await run(t).catch(async (error) => {
      t.diagnostic(`${page.url()}\n${page.faults.join('\n')}\n${await page.locator('body').innerText()}`)
      throw error
    })
    broken = false
  })
}

step('a link signs one browser in, to a console that says how to begin', async () => {
  const link = await cli('console', '--no-browser')
  await page.goto(link)
  await page.sees('Run your first sandbox')
  assert.equal(new URL(page.url()).hash, '#/')
  assert.equal(await page.evaluate('document.cookie'), '')
  await inspect(page, 'empty')

  const late = await newPage(browser)
  await late.goto(link)
  await late.sees('The link has been used')
  await inspect(late, 'sign-in')
  await late.close()
})

step('sandboxes appear as they are made, and can be filtered', async () => {
  const contract = join(SCRATCH, 'work.yaml')
  writeFileSync(contract, 'network: {allow: [docs.test, {host: pay.test, approval: required}]}\nevidence: {diff: true, artifacts: [/home/user/out/**]}')
  work = await cli('create', '--name', 'billing-agent', '--contract', contract, '--label', 'team=payments')
  await cli('pause', await cli('create', '--name', 'sleeper', '--label', `note=${MARKUP}`))
  await page.sees(`note=${MARKUP}`)
  await inspect(page, 'sandboxes')

  const names = (want) => until(async () => String(await page.locator('tbody .name').allTextContents()) === want)
  await page.press('Asleep')
  await names('sleeper')
  await page.press('Live')
  await page.keyboard.press('/')
  await page.keyboard.type('BILL')
  await names('billing-agent')
  await page.getByRole('searchbox', { name: 'Name' }).fill('%')
  await page.sees('No sandbox fits')
  await page.visit('sandboxes?label=team=payments')
  await names('billing-agent')

  await page.visit('sandboxes/sleeper/terminal')
  await page.sees('Looking at it does not wake it')
  assert.equal((await about('sleeper')).state, 'paused')
})

step('a terminal takes keys, and outlasts a reload and the server', async () => {
  const shows = (text) => page.locator('.xterm-rows').getByText(text).first().waitFor()
  await page.visit('sandboxes')
  await page.follow('billing-agent')
  await page.follow('Terminal')
  await shows('user@')
  await page.keyboard.type('kept=$((6 * 7)); printf "\\033[38;2;200;120;0m%s\\033[m\\n" "got $kept é"; printf "\\033[2147483647S"; ls -l /\n')
  await shows('got 42 é')
  await inspect(page, 'terminal')
  await page.reload()
  await shows('got 42 é')

  await fetch(`${TEST_CONTROL}/kill`, { method: 'POST' })
  await page.sees('The server cannot be reached')
  await inspect(page, 'lost')
  await fetch(`${TEST_CONTROL}/start`, { method: 'POST' })
  for (const text of ['The server cannot be reached', 'Not connected']) await page.getByText(text).waitFor({ state: 'detached' })
  await page.locator('.xterm').click()
  await page.keyboard.type('echo "still $kept"\n')
  await shows('still 42')
  await cli('snapshot', 'create', work, 'brief')
  await page.keyboard.type('kept=0; ls -l /usr; echo "lost $kept"\n')
  await shows('lost 0')
  await cli('rollback', work)
  await page.locator('.xterm-rows').getByText('lost 0').waitFor({ state: 'detached' })
  await shows('still 42')
  await cli('snapshot', 'rm', 'brief')
  await page.keyboard.press('Shift+Escape')
  await page.keyboard.type('ga')
  await page.sees('Nothing waits for you')
})

step('a held request is shown whole, and is sent once it is approved', async () => {
  const ask = (path) => sh(work, `printf '{"amount": 1200, "to": "${MARKUP}\\342\\200\\256"}' | curl -s -H 'Content-Type: application/json' -d @- https://pay.test/v1/${path}`)
  const paid = ask('refunds')
  await page.getByRole('link', { name: /POST https:..pay.test.v1.refunds/ }).click()
  await page.sees(`"to": "${MARKUP}\\u{202e}"`)
  await inspect(page, 'approval')
  await page.press('Allow once')
  assert.match(await paid, /^POST pay.test.v1.refunds/)

  const refused = ask('payouts')
  await page.getByRole('link', { name: /payouts/ }).click()
  await page.press('Deny')
  await page.getByLabel('Note').fill('not today')
  await page.keyboard.press('Enter')
  assert.match(await refused, /not today/)
  await page.press('History')
  await page.sees('denied')
  await inspect(page, 'approvals')
})

step("a guest's files are text or pictures, and never pages", async () => {
  await sh(work, `mkdir out; cd out; echo '<script>alert(1)</script>' > '${MARKUP}.html'; echo '<svg onload="alert(2)"/>' > chart.png; mkfifo pipe; ln -s /etc/hostname link
    base64 -d > dot <<< iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==`)
  await page.visit(`sandboxes/${work}/files`)
  await page.follow('out')
  await page.sees('chart.png')
  await inspect(page, 'files')
  for (const [name, text] of [[`${MARKUP}.html`, '<script>alert(1)</script>'], ['chart.png', '<svg onload="alert(2)"/>'], ['pipe', 'has no content'], ['link', /^sandbox\s*$/]]) {
    await page.follow(name)
    await page.locator('main').getByText(text).waitFor()
    await page.goBack()
  }
  await page.follow('dot')
  await page.waitForFunction(() => globalThis.document.querySelector('img.picture')?.naturalWidth === 1)
  const [saved] = await Promise.all([page.waitForEvent('download'), page.press('Download')])
  assert.equal(readFileSync(await saved.path()).length, 70)
})

step('a port opens at an origin of its own, whose page cannot act as the user', async () => {
  await cli('exec', work, '--detach', '--', 'python', '-m', 'http.server', '8000')
  await page.follow('Processes and ports')
  await page.sees('python -m http.server 8000')
  const [preview] = await Promise.all([page.context().waitForEvent('page'), page.press('Open')])
  await preview.getByText('Directory listing').waitFor()
  assert.equal(await preview.evaluate('opener'), null)
  await preview.evaluate(
    ([origin, sandbox, token]) =>
      Promise.allSettled(
        ['cors', 'no-cors'].map((mode) =>
          fetch(`${origin}/forkpen.v1.SandboxService/DeleteSandbox`, {
            method: 'POST',
            mode,
            credentials: 'include',
            headers: { 'Content-Type': 'application/json', 'Forkpen-Session': token },
            body: JSON.stringify({ sandbox }),
          }),
        ),
      ),
    [new URL(page.url()).origin, work, await page.evaluate('localStorage.session')],
  )
  await preview.close()
  assert.equal((await about('billing-agent')).state, 'running')
  await inspect(page, 'processes')
})

step('its timeline, its decisions, its contract and its plots are shown', async () => {
  await sh(work, 'curl -s https://docs.test/guide; curl -s https://tracker.test; true')
  await page.follow('Network')
  await page.sees('tracker.test')
  await inspect(page, 'network')
  await page.confirm('Allow', page.getByRole('row', { name: /tracker/ }).first())
  await page.sees('must try again')
  assert.match(await sh(work, 'curl -s https://tracker.test'), /^GET tracker.test/)

  await page.follow('Timeline')
  await page.sees('network denied')
  await inspect(page, 'timeline')
  await page.press('Files')
  await page.getByText('network denied').first().waitFor({ state: 'detached' })
  await page.sees('/home/user/out/dot')

  await page.follow('Contract')
  await page.sees(/It may reach pay.test.*a person approves/)
  await inspect(page, 'contract')
  await page.follow('Overview')
  await page.locator('.plot polygon').first().waitFor({ state: 'attached' })
  await inspect(page, 'overview')
})

step('a sandbox is rolled back and forked in the tree', async () => {
  await sh(work, 'echo before > state')
  await page.press('Snapshot')
  await page.getByLabel('Name, if any').fill('before-migration')
  await page.keyboard.press('Enter')
  await page.sees('The snapshot is taken')
  await sh(work, 'echo after > state')
  await page.visit('snapshots')
  const snapshot = page.getByRole('group', { name: 'Snapshot before-migration' })
  await page.confirm('Roll back', snapshot)
  await page.sees('Rolled back')
  assert.equal(await sh(work, 'cat state'), 'before')

  await page.confirm('Fork', snapshot)
  const fork = await page.locator('.tree ul ul a').textContent()
  assert.equal(await sh(fork, 'cat state'), 'before')
  await inspect(page, 'tree')
  await cli('rm', fork)
})

step('a person watches a desktop, takes over while the agent is held, and hands back', async (t) => {
  if (process.env.TEST_SHORT === 'true') return t.skip('`make test-long` runs this')
  const desk = await cli('create', '--name', 'desk', '--template', 'desktop')
  await cli('exec', desk, '--detach', '--', 'xfce4-terminal')
  await sh(desk, 'xdotool search --sync --onlyvisible --name ^Terminal windowactivate --sync')
  await page.visit(`sandboxes/${desk}/desktop`)
  await page.sees('watching')
  await page.locator('canvas').click()
  await page.keyboard.type('touch watcher\n')
  await inspect(page, 'desktop')

  await page.press('Take over')
  await page.sees('in control')
  const agent = cli('desktop', 'type', desk, 'echo agent >> order\n')
  await page.locator('canvas').click()
  await page.press('Paste')
  await page.getByLabel('Text', { exact: true }).fill('ls -l /; ')
  await page.keyboard.press('Enter')
  await page.locator('canvas:focus').waitFor()
  await page.keyboard.type('echo person >> order\n', { delay: 20 })
  const lit = (canvas) => canvas.getContext('2d').getImageData(10, 200, 400, 200).data.filter((value, i) => i % 4 === 0 && value > 150).length
  await until(async () => (await page.locator('canvas').evaluate(lit)) > 2000) // the listing is drawn
  await inspect(page, 'takeover')
  await page.visit(`sandboxes/${desk}/files?path=order`)
  await until(async () => (await page.press('Reload'), page.locator('pre').getByText('person').isVisible()))
  assert.equal(await page.locator('pre').textContent(), 'person\n')

  await page.press('Hand back')
  await agent
  await until(async () => (await sh(desk, 'cat order')) === 'person\nagent')
  await until(async () => (await sh(desk, 'ls watcher 2> /dev/null; pgrep -c forkpen-vnc; true')) === '0')
  assert.match(await cli('evidence', desk), /sandbox.taken_over[^]*sandbox.handed_back/)
  await cli('rm', desk)
})

step("an agent's work is read, validated and accepted", async (t) => {
  await page.visit('reviews')
  await page.sees('No agent is at work')
  const inRepository = (program, ...args) => execFileSync(program, args, { cwd: TEST_REPOSITORY, encoding: 'utf8', stdio: 'pipe' }).trim()
  const change = `sed -i 's/a - b/a + b/' add.py; echo '# ${MARKUP}' >> add.py; echo 'make test' > .envrc; git add -A; git commit -qm 'Make add add'`
  inRepository(PROGRAM, 'agent', 'shell', '--template', 'base', '--memory', '1GiB', '--prompt', change)
  await page.locator('tbody a').click()
  await page.sees('and leave that running')

  const attendant = spawn(PROGRAM, ['console', '--no-browser'], { cwd: TEST_REPOSITORY })
  t.after(() => attendant.kill())
  await once(createInterface(attendant.stdout), 'line')
  await page.sees(`+# ${MARKUP}`)
  await page.sees('runs later')
  await inspect(page, 'review')
  await page.press('Accept')
  await page.sees('has not passed a validation')
  await page.press('Dismiss')
  await page.getByLabel('The check to run').fill(`python -c 'import add; assert add.add(1, 2) == 3'`)
  await page.press('Validate')
  await page.sees('It has passed')
  await page.press('Accept')
  await page.sees('Accepted to the branch')
  assert.equal(inRepository('git', 'log', '-1', '--format=%s', 'forkpen/shell/main'), 'Make add add')
  await page.visit('reviews')
  await inspect(page, 'reviews')
})

step("a job shows its rewards, down to a trial's log", async () => {
  await page.visit('jobs')
  const ran = cli('job', 'run', TEST_TASKS, '--agent', 'oracle', '--attempts', '2', '--name', 'nightly', '--out', join(SCRATCH, 'results'))
  await page.follow('nightly')
  await ran
  await page.locator('.figures').getByText('0.5', { exact: true }).waitFor()
  await inspect(page, 'job')
  await page.press('Not passed')
  await until(async () => String(await page.locator('tbody .name').allTextContents()) === 'wrong,wrong')
  await page.press('All trials')
  await page.getByRole('link', { name: 'right' }).first().click()
  await page.sees('judged')
  await inspect(page, 'trial')
  await page.visit('jobs')
  await inspect(page, 'jobs')
})

step('usage is priced, and a build has its log', async () => {
  await page.visit('usage?label=team')
  await page.sees('payments')
  await page.locator('.figures').getByText(/^\$0\.0*[1-9]/).waitFor()
  await page.getByRole('row', { name: /^GPUs 0 no limit/ }).waitFor()
  await inspect(page, 'usage')

  writeFileSync(join(SCRATCH, 'Dockerfile'), `FROM base\nRUN printf '%s\\n' 'said <b>'this; exit 3`)
  await assert.rejects(cli('template', 'build', 'broken', SCRATCH))
  await page.visit('templates')
  await page.sees('failed')
  await inspect(page, 'templates')
  await page.follow('broken')
  await page.sees('said <b>this')
  await inspect(page, 'build')
})

step('a key can do in the console what its role allows, until it is revoked', async () => {
  const { id, secret } = JSON.parse(await cli('key', 'create', 'viewer', '--role', 'read', '--json'))
  const other = await newPage(browser)
  await other.goto(new URL('/', page.url()).href)
  await other.getByLabel('API key').fill(secret)
  await other.press('Sign in')
  await other.follow('billing-agent')
  await other.sees('Timeline')
  assert.equal(await other.getByText(/^(Terminal|Delete)$/).count(), 0)
  await cli('key', 'rm', id)
  await other.sees('Sign in to forkpen')
  await other.close()
})

step('the kill switch ends a sandbox, whose receipt is then verified', async () => {
  await page.visit('halts')
  await page.press('A label')
  await page.getByLabel('The label').fill('team=payments')
  await page.confirm('Halt')
  await page.sees('Halted 1 sandbox')
  await page.sees('label team=payments')
  await inspect(page, 'halts')
  await page.press('Lift')
  await page.sees('Nothing is halted')

  await page.visit('receipts?search=billing')
  await page.sees('halted')
  await inspect(page, 'receipts')
  await page.follow('billing-agent')
  await page.sees('form an unbroken chain')
  await page.sees('/home/user/out/chart.png')
  await inspect(page, 'receipt')

  const receipt = JSON.parse(await cli('receipt', 'get', work))
  receipt.payload = btoa(atob(receipt.payload).replace('halted', 'exited'))
  await page.visit('receipts')
  await page.getByLabel('Verify a file').setInputFiles({ name: 'r.json', mimeType: 'application/json', buffer: Buffer.from(JSON.stringify(receipt)) })
  await page.sees('the receipt has been changed')
})

step('a link for another tenant is followed only if the user says so', async () => {
  await cli('tenant', 'create', 'elsewhere')
  await page.goto(await cli('--tenant', 'elsewhere', 'console', '--no-browser'))
  await page.sees('Sign in to elsewhere?')
  await inspect(page, 'invitation')
  await page.follow('Not now')
  await page.follow('sleeper')
  await page.goto(await cli('--tenant', 'elsewhere', 'console', '--no-browser'))
  await page.press('Sign in')
  await page.sees('Run your first sandbox')
})

step('signing out ends the session', async () => {
  await page.visit('sandboxes/missing')
  await page.sees('There is no sandbox "missing"')
  await page.press('Sign out')
  await page.sees('Sign in to forkpen')
  await page.reload()
  await page.sees('Sign in to forkpen')
  assert.deepEqual(page.faults, [])
})
