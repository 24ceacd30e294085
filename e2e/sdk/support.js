// What the tests share. They know the server only by the variables of `forkpen env`.
import assert from 'node:assert/strict'
import { after, before, describe } from 'node:test'
import { setTimeout as pause } from 'node:timers/promises'

import * as newest from 'e2b'
import * as older from 'e2b-2.45'

/** Whether the server gives every sandbox a VM, which can mount no volume. */
export const inVMs = Boolean(process.env.IN_VMS)

/** Declares the same suite for each version of the SDK. Its tests share `shared.sbx`. */
export function eachSDK(title, suite) {
  for (const [version, sdk] of Object.entries({ newest, 2.45: older })) {
    describe(`${title}, e2b ${version}`, () => {
      const shared = {}
      before(async () => (shared.sbx = await sdk.Sandbox.create({ envs: { LAYER: 'sandbox' } })))
      after(() => shared.sbx.kill())
      const create = async (t, ...args) => {
        const sbx = await sdk.Sandbox.create(...args)
        t.after(() => sbx.kill())
        return sbx
      }
      suite({ sdk, shared, create, isNewest: sdk === newest })
    })
  }
}

/** Waits until check gives something true, and returns that. */
export async function until(check) {
  for (const end = Date.now() + 60_000; Date.now() < end; await pause(10)) {
    const result = await check()
    if (result) return result
  }
  assert.fail(`still false after a minute: ${check}`)
}

/** Returns the trimmed output of a command that must succeed. */
export const sh = async (sbx, cmd, options) => (await sbx.commands.run(cmd, options)).stdout.trim()

export const succeeds = (sbx, cmd) => sh(sbx, `if ${cmd}; then echo yes; fi`)

export const bytes = (text) => new TextEncoder().encode(text)
