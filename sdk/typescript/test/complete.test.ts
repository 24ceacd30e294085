// These fail when the server gains something that the client lacks.

import assert from 'node:assert/strict'
import { readdir, readFile } from 'node:fs/promises'
import { test } from 'node:test'

import type { DescFile } from '@bufbuild/protobuf'
import { nestedTypes } from '@bufbuild/protobuf/reflect'
import * as forkpen from 'forkpen'

import { errorFor } from '../dist/errors.js'
import { setting } from './support.js'

/** The calls that have no method of their own, and why. */
const leftToRpc: Record<string, string> = {
  'command.runCommand': 'commands.run streams instead, so that it outlives its connection',
  'job.createJob': 'the CLI reads tasks, with forkpen job run and job prepare',
  'micro.eval': 'eval streams instead, which brings the calls of its functions',
  'server.shutdown': 'an operator does it, with forkpen shutdown',
  'server.backup': 'an operator does it, with forkpen backup',
  'server.collect': 'an operator does it, and the server does it by itself',
  'node.listNodes': 'an operator does it, with forkpen node ls',
  'node.drainNode': 'an operator does it, with forkpen node drain',
  'node.forgetNode': 'an operator does it, with forkpen node forget',
  'console.signIn': 'the console uses it',
  'console.attendRepository': 'the console uses it',
  'console.answerErrand': 'the console uses it',
  'console.runErrand': 'the console uses it',
  'contract.explainContract': 'the console uses it',
  'evidence.verifyReceipt': 'the console uses it',
  'job.listTrials': 'the console uses it',
  'job.getRewards': 'the console uses it',
  'sandbox.listSamples': 'the console uses it',
  'sandbox.listProcesses': 'the console uses it',
}

const server = JSON.parse(await readFile(setting('TEST_API'), 'utf8')) as Record<'names' | 'reasons' | 'contractKeys' | 'receiptKeys', string[]>
const source = (name: string) => readFile(new URL(`../src/${name}`, import.meta.url), 'utf8')
const list = (dir: string, suffix: string) => readdir(new URL(dir, import.meta.url)).then((names) => names.filter((name) => name.endsWith(suffix)))

const files: DescFile[] = []
for (const name of await list('../dist/gen/forkpen/v1', '.js')) {
  const module = (await import(`../dist/gen/forkpen/v1/${name}`)) as Record<string, DescFile>
  files.push(...Object.values(module).filter(({ kind }) => kind === 'file'))
}

test("the generated code is that of the server's API", () => {
  const names = files.flatMap((file) => [...nestedTypes(file)]).flatMap((type) => {
    if (type.kind === 'service') return type.methods.map(({ name }) => `${type.typeName}.${name}`)
    if (type.kind === 'enum') return type.values.map(({ name, number }) => `${type.typeName}.${name}=${number}`)
    return type.kind === 'message' ? type.fields.map(({ name, number }) => `${type.typeName}.${name}=${number}`) : []
  })
  assert.deepEqual(names.sort(), server.names.sort(), 'run make generate')
})

test('every call has a method, or is listed as left to rpc', async () => {
  const code = (await Promise.all((await list('../src', '.ts')).map(source))).join('\n')
  const wrapped = new Set([...code.matchAll(/rpc\.(\w+\.\w+)/g)].map(([, call]) => call))
  const rpc: Record<string, Record<string, unknown> | undefined> = new forkpen.Forkpen().rpc
  const unwrapped = []
  for (const service of files.flatMap((file) => file.services)) {
    const client = service.name.replace(/Service$/, '').replace(/^./, (first) => first.toLowerCase())
    for (const { localName } of service.methods) {
      assert.equal(typeof rpc[client]?.[localName], 'function', `add ${service.name} to src/rpc.ts`)
      if (!wrapped.has(`${client}.${localName}`)) unwrapped.push(`${client}.${localName}`)
    }
  }
  assert.deepEqual(unwrapped.sort(), Object.keys(leftToRpc).sort())
})

test('every reason has a class that is exported', () => {
  assert.ok(server.reasons.includes('not_found'))
  for (const reason of server.reasons) {
    const error = errorFor(reason, '')
    assert.ok(error.name !== 'ForkpenError' && error.name in forkpen && error.reason === reason, `${reason} needs a class in src/errors.ts and src/index.ts`)
  }
})

test('every key of a contract and of a receipt has a type', async () => {
  assert.ok(server.contractKeys.includes('on_timeout') && server.receiptKeys.includes('kept_volumes'))
  for (const [name, keys] of [['contract.ts', server.contractKeys], ['receipt.ts', server.receiptKeys]] as const) {
    const types = await source(name)
    assert.deepEqual(keys.filter((key) => !new RegExp(`\\b${key}\\??:`).test(types)), [], `add these to src/${name}`)
  }
})
