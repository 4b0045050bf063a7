// What both clients' tests need. `tests/it/service.rs` starts the two workers and their scripted model.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

export const { WORKER, OTHER_WORKER } = process.env;

// A picture of one pixel.
export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAQAAAC1HAwCAAAAC0lEQVR42mNkYAAAAAYAAjCB0C8AAAAASUVORK5CYII=";

export const headers = (user = "ada") => ({ authorization: `Bearer acme/${user}` });

export const call = (skill, input = {}) => `!${skill} ${JSON.stringify(input)}`;

export const delegate = (...lines) => call("expenses", { task: lines.join("\n") });

// Reloads and Stop go to the worker that did not run the turn.
export async function request(method, path, user) {
  const response = await fetch(OTHER_WORKER + path, { method, headers: headers(user) });
  assert.equal(response.status, 200);
  return response.json();
}

export async function until(condition) {
  while (!(await condition())) await sleep(10);
}

// A `fetch` that fails the test if the browser is sent what is not meant for it.
export async function discreetFetch(...request) {
  const response = await fetch(...request);
  const check = new TransformStream({
    transform(bytes, stream) {
      const text = new TextDecoder().decode(bytes);
      assert.doesNotMatch(text, /company's assistant|You handle|You are talking|private thought/);
      stream.enqueue(bytes);
    },
  });
  return new Response(response.body.pipeThrough(check), response);
}
