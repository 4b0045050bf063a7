// Drives the example with AG-UI's own client, which also checks the order of the events.

import assert from "node:assert/strict";
import { test } from "node:test";

import { HttpAgent, buildResumeArray } from "@ag-ui/client";

import { PNG, WORKER, call, delegate, discreetFetch, headers, request, until } from "./service.mjs";

// The other client's tests use `ada`.
const USER = "bo";

// The client only warns of an event or a field that the protocol does not have.
console.warn = (warning) => assert.fail(warning);

class Chat extends HttpAgent {
  events = [];

  constructor(threadId = crypto.randomUUID(), initialMessages = []) {
    super({ url: `${WORKER}/ag-ui`, headers: headers(USER), fetch: discreetFetch, threadId, initialMessages });
    this.subscribe({ onEvent: ({ event }) => void this.events.push(event) });
  }

  say(content) {
    this.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return this.runAgent();
  }

  reply(payload) {
    const [{ id }] = this.pendingInterrupts;
    return this.runAgent({ resume: buildResumeArray(this.pendingInterrupts, { [id]: { status: "resolved", payload } }) });
  }

  of(type) {
    return this.events.filter((event) => event.type === type);
  }

  // The page after a reload, which has to show what this one does, but for the insides of sub-agents.
  async reloaded() {
    const { messages, interrupts } = await request("GET", `/ag-ui/${this.threadId}`, USER);
    assert.deepEqual(messages, this.messages.filter(({ subagentRunId }) => !subagentRunId));
    assert.deepEqual(interrupts, this.pendingInterrupts);
    return Object.assign(new Chat(this.threadId, messages), { pendingInterrupts: interrupts });
  }
}

test("a call has its result, also after a reload", async () => {
  const chat = new Chat();
  await chat.say(call("sales_ideas_add", { text: "Fairs" }));
  const [, reply, result, answer] = chat.messages;
  assert.deepEqual(reply.toolCalls[0].function, { name: "sales_ideas_add", arguments: '{"text":"Fairs"}' });
  assert.deepEqual([result.toolCallId, result.content], [reply.toolCalls[0].id, '["Fairs"]']);
  assert.equal(answer.content, '["Fairs"]');
  await chat.reloaded();
});

test("approvals and questions are interrupts, which outlast a reload", async () => {
  let chat = new Chat();
  await chat.say(`${call("sales_tasks_clear")}\n${call("ask_user_question", { question: "Where to?" })}`);
  assert.equal(chat.pendingInterrupts[0].toolCallId, chat.messages[1].toolCalls[0].id);
  chat = await chat.reloaded();
  await chat.reply({ approved: true });
  assert.equal(chat.pendingInterrupts[0].reason, "input_required");
  chat = await chat.reloaded();
  await chat.reply({ answer: "Rome" });
  assert.match(chat.messages.at(-1).content, /^Deleted.\n.*Rome/);
  await chat.reloaded();
});

test("a sub-agent is suspended for its approval, and goes on with the edited call", async () => {
  const chat = new Chat();
  await chat.say(delegate(call("reimburse", { cents: 250 })));
  const [started] = chat.of("SUBAGENT_STARTED");
  assert.deepEqual([started.name, started.parentToolCallId], ["expenses", chat.messages[1].toolCalls[0].id]);
  assert.equal(chat.messages.at(-1).subagentRunId, started.subagentRunId);
  assert.deepEqual(chat.pendingInterrupts[0].metadata, { skill: "reimburse", arguments: { cents: 250 } });
  await chat.reloaded();
  await chat.reply({ approved: true, editedArgs: { cents: 200 } });
  assert.deepEqual(chat.of("SUBAGENT_FINISHED").map(({ outcome }) => outcome?.type), ["suspended", undefined]);
  assert.match(chat.messages.at(-1).content, /^Booked. The total is now 200 cents.\n.*changed the arguments/);
  await chat.reloaded();
});

test("two sub-agents run at once, and a restart in either loses only its false start", async () => {
  const chat = new Chat();
  await chat.say("Hello.");
  await chat.say(`${delegate("One.", "!stumble")}\n${delegate("Two.", "!stumble")}`);
  assert.equal(chat.of("SUBAGENT_FINISHED").length, 2);
  assert.equal(chat.of("MESSAGES_SNAPSHOT").length, 3);
  assert.doesNotMatch(JSON.stringify(chat.messages), /false start/);
  await chat.reloaded();
});

test("Stop on another worker cancels the run", async () => {
  for (const text of ["!stall", delegate("!stall")]) {
    const chat = new Chat();
    const run = chat.say(text);
    await until(() => chat.events.some(({ delta }) => delta === "Let me think"));
    assert.deepEqual(await request("POST", `/stop/${chat.threadId}`, USER), { stopped: true });
    await run;
    assert.deepEqual(chat.events.at(-1).outcome, { type: "cancelled" });
    await (await chat.reloaded()).say(call("it_tasks_list"));
  }
});

test("a stopped turn that is resumed has its words once", async () => {
  const chat = new Chat();
  for (const [earlier, go] of [() => chat.say("!stall"), () => chat.runAgent()].entries()) {
    const run = go();
    await until(() => chat.of("TEXT_MESSAGE_CONTENT").length > earlier);
    await request("POST", `/stop/${chat.threadId}`, USER);
    await run;
  }
  assert.equal(chat.messages[1].content, "Let me think");
  await chat.reloaded();
});

test("the last message with an upload is answered again in its place", async () => {
  const chat = new Chat();
  await chat.say([
    { type: "text", text: "See?" },
    { type: "image", source: { type: "data", value: PNG, mimeType: "image/png" } },
  ]);
  chat.setMessages(chat.messages.slice(0, 1));
  await chat.runAgent();
  assert.equal(chat.messages[1].content, "After 0 replies: See?\n(a picture)");
  await chat.reloaded();
});
