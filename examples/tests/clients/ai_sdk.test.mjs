// Drives the example with the class behind the AI SDK's `useChat`.

import assert from "node:assert/strict";
import { test } from "node:test";

import * as ai from "ai";

import { PNG, WORKER, call, delegate, discreetFetch, headers, request, until } from "./service.mjs";

class Chat extends ai.AbstractChat {
  constructor({ id = crypto.randomUUID(), messages = [], user } = {}) {
    const state = {
      status: "ready",
      messages,
      seen: [],
      pushMessage: (message) => state.replaceMessage(state.messages.length, message),
      popMessage: () => state.messages.pop(),
      replaceMessage(index, message) {
        state.messages = state.messages.toSpliced(index, 1, structuredClone(message));
        state.seen.push(JSON.stringify(message));
      },
      snapshot: structuredClone,
    };
    const transport = new ai.DefaultChatTransport({
      api: `${WORKER}/ai-sdk`,
      headers: headers(user),
      fetch: discreetFetch,
    });
    const sendAutomaticallyWhen = (chat) =>
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
      (ai.lastAssistantMessageIsCompleteWithToolCalls(chat) &&
        chat.messages.at(-1).metadata.status === "waiting");
    super({ id, state, transport, sendAutomaticallyWhen });
  }

  get outline() {
    return this.messages.map(outline);
  }

  // The page after a reload, which has to show what this one does.
  async reloaded() {
    const { messages } = await request("GET", `/ai-sdk/${this.id}`);
    const chat = new Chat({ id: this.id, messages: await ai.validateUIMessages({ messages }) });
    assert.deepEqual(chat.outline, this.outline);
    assert.deepEqual(chat.messages.map(({ id }) => id), this.messages.map(({ id }) => id));
    return chat;
  }

  async decide(approved) {
    const { approval } = this.lastMessage.parts.find(({ state }) => state === "approval-requested");
    await this.replying(() => this.addToolApprovalResponse({ id: approval.id, approved }));
  }

  async replying(reply) {
    await reply();
    await until(() => this.status !== "ready");
    await until(() => this.status === "ready" || this.error);
    assert.ifError(this.error);
  }
}

function outline({ parts, metadata }) {
  const lines = parts.filter(({ type }) => type !== "step-start").map((part) => {
    if (!ai.isToolUIPart(part)) return part.text ?? part.url;
    const state = part.preliminary ? "input-available" : part.state;
    const output = part.preliminary ? undefined : JSON.stringify(part.output);
    return [ai.getToolName(part), JSON.stringify(part.input), state, output].filter(Boolean).join(" ");
  });
  return metadata ? [...lines, `(${metadata.status})`] : lines;
}

test("a call and its result are one part, also after a reload", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: call("fleet_ideas_add", { text: "Bikes" }) });
  assert.deepEqual(chat.outline[1], [
    "One moment.",
    'fleet_ideas_add {"text":"Bikes"} output-available ["Bikes"]',
    '["Bikes"]',
    "(answered)",
  ]);
  assert.ok(chat.state.seen.some((message) => message.includes("input-streaming")));
  await chat.reloaded();
  assert.deepEqual((await request("GET", `/ai-sdk/${chat.id}`, "bo")).messages, []);
});

test("two approvals in one reply are asked in turn, across reloads", async () => {
  let chat = new Chat();
  await chat.sendMessage({ text: `${call("it_ideas_clear")}\n${call("legal_ideas_clear")}` });
  assert.deepEqual(chat.outline[1], ["One moment.", "it_ideas_clear {} approval-requested", "(waiting)"]);
  await chat.decide(true);
  chat = await chat.reloaded();
  await chat.decide(false);
  assert.deepEqual(chat.outline[1].slice(1, 3), [
    'it_ideas_clear {} output-available "Deleted."',
    "legal_ideas_clear {} output-denied",
  ]);
  await chat.reloaded();
});

test("a sub-agent shows its progress, and each of its approvals is asked and runs", async () => {
  let chat = new Chat();
  await chat.sendMessage({ text: delegate(call("reimburse", { cents: 250 }), call("reimburse", { cents: 9 })) });
  assert.equal(chat.outline[1][2], 'reimburse {"cents":250} approval-requested');
  assert.deepEqual(chat.lastMessage.parts[2].output, { text: "One moment.", calls: ["reimburse", "reimburse"] });
  await chat.decide(true);
  chat = await chat.reloaded();
  await chat.decide(false);
  assert.match(chat.outline[1].at(-2), /^Booked. The total is now 250 cents.\n.*PERMISSION_DENIED/);
  await chat.reloaded();
});

test("a question is answered as the output of a tool", async () => {
  let chat = new Chat();
  await chat.sendMessage({ text: call("ask_user_question", { question: "Where to?", options: ["Oslo", "Rome"] }) });
  chat = await chat.reloaded();
  const { toolCallId, input } = chat.lastMessage.parts.at(-1);
  assert.deepEqual(input.options, ["Oslo", "Rome"]);
  await chat.replying(() => chat.addToolOutput({ tool: "question", toolCallId, output: "Rome" }));
  assert.match(chat.outline[1].at(-2), /Rome/);
  await chat.reloaded();
});

test("a reply that starts again loses its false start and nothing else", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: `${call("it_tasks_list")}\n!stumble` });
  assert.deepEqual(chat.outline[1], ["One moment.", "it_tasks_list {} output-available []", "[]", "(answered)"]);
  assert.ok(chat.state.seen.some((message) => message.includes("A false start")));
  await chat.reloaded();
});

test("Stop on another worker ends the turn, and what was read stays", async () => {
  for (const text of ["!stall", delegate("!stall")]) {
    const chat = new Chat();
    const turn = chat.sendMessage({ text });
    await until(() => chat.state.seen.some((message) => message.includes("Let me think")));
    assert.deepEqual(await request("POST", `/stop/${chat.id}`, "bo"), { stopped: false });
    assert.deepEqual(await request("POST", `/stop/${chat.id}`), { stopped: true });
    await turn;
    assert.equal(chat.outline[1].at(-1), "(stopped)");
    const reloaded = await chat.reloaded();
    await reloaded.sendMessage({ text: call("it_tasks_list") });
    assert.ifError(reloaded.error);
  }
});

test("a stopped turn that is resumed has its words once", async () => {
  const chat = new Chat();
  for (const go of [() => chat.sendMessage({ text: "!stall" }), () => chat.sendMessage()]) {
    const turn = go();
    await until(() => chat.lastMessage?.parts.some(({ state }) => state === "streaming"));
    await request("POST", `/stop/${chat.id}`);
    await turn;
  }
  assert.deepEqual(chat.outline[1], ["Let me think", "(stopped)"]);
  await chat.reloaded();
});

test("a request that arrives twice is run once, and its chat is listed", async () => {
  const message = { id: "m", role: "user", parts: [{ type: "text", text: delegate("Hello.") }] };
  const body = JSON.stringify({ id: "!twice", trigger: "submit-message", messages: [message] });
  for (const status of [200, 400]) {
    const response = await fetch(`${WORKER}/ai-sdk`, {
      method: "POST",
      headers: { ...headers(), "content-type": "application/json" },
      body,
    });
    await response.text();
    assert.equal(response.status, status);
  }
  const listed = async (user) => (await request("GET", "/chats", user)).filter((id) => id.startsWith("!"));
  assert.deepEqual([await listed("ada"), await listed("bo")], [["!twice"], []]);
});

test("the client's own stop leaves the turn running until Stop reaches it", async () => {
  const chat = new Chat();
  chat.sendMessage({ text: "!stall" });
  await until(() => chat.state.seen.some((message) => message.includes("Let me think")));
  await chat.stop();
  assert.deepEqual(await request("POST", `/stop/${chat.id}`), { stopped: true });
});

test("the last message can be regenerated and edited, and no other", async () => {
  let chat = new Chat();
  await chat.sendMessage({ text: "Hello." });
  await chat.sendMessage({ text: "Again." });
  await chat.regenerate();
  chat = await chat.reloaded();
  await chat.sendMessage({ text: "Edited.", messageId: chat.messages[2].id });
  assert.deepEqual(chat.outline.slice(2), [["Edited."], ["After 1 replies: Edited.", "(answered)"]]);
  await chat.reloaded();
  await chat.sendMessage({ text: "Too late.", messageId: chat.messages[0].id });
  assert.match(chat.error.message, /only the last message/);
});

test("uploads reach the model, and a link is refused", async () => {
  const chat = new Chat();
  const file = (mediaType, data, filename) => ({ type: "file", mediaType, filename, url: `data:${mediaType};base64,${data}` });
  await chat.sendMessage({ text: "See?", files: [file("image/png", PNG)] });
  assert.match(chat.outline[1][0], /\(a picture\)/);
  await chat.reloaded();
  const csv = Buffer.from("\ufeffitem;cents\r\ntaxi;1200").toString("base64");
  await chat.sendMessage({ text: "And this?", files: [file("application/vnd.ms-excel", csv, "trip.csv")] });
  assert.match(chat.outline[3][0], /"trip.csv":\nitem;cents/);
  const { messages } = await request("GET", `/ai-sdk/${chat.id}`);
  assert.deepEqual(messages[2].parts[0], file("text/plain", btoa("item;cents\r\ntaxi;1200"), "trip.csv"));
  await chat.sendMessage({ text: "Or this?", files: [{ ...file("image/png", ""), url: `${WORKER}/memory` }] });
  assert.match(chat.error.message, /data:/);
});

test("a fact is remembered for its user alone, until it is deleted", async () => {
  const ask = async (user) => {
    const chat = new Chat({ user });
    await chat.sendMessage({ text: "Who is my parrot?" });
    return chat.outline[1][0];
  };
  await new Chat().sendMessage({ text: call("remember", { fact: "The parrot is Captain." }) });
  assert.match(await ask("ada"), /Captain/);
  assert.doesNotMatch(await ask("bo"), /Captain/);
  const [note] = await request("GET", "/memory");
  assert.deepEqual(await request("DELETE", `/memory/${note.id}`, "bo"), { deleted: false });
  assert.deepEqual(await request("DELETE", `/memory/${note.id}`), { deleted: true });
  assert.doesNotMatch(await ask("ada"), /Captain/);
});
