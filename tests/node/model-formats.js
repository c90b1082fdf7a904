// One step of a scripted model, as the server-sent events of each provider's API.

export const TOKENS_IN = 100;
export const TOKENS_OUT = 10;

function* chatCompletion({ reasoning, text, tool, hang }, id, model) {
  const chunk = (delta, finish_reason = null) => ({ id, object: "chat.completion.chunk", created: 1, model, choices: [{ index: 0, delta, finish_reason }] });
  yield chunk({ role: "assistant" });
  if (reasoning) yield chunk({ reasoning_content: reasoning });
  for (const content of text) yield chunk({ content });
  if (hang) return;
  if (tool) yield chunk({ tool_calls: [{ index: 0, id, type: "function", function: { name: tool[0], arguments: JSON.stringify(tool[1]) } }] });
  const usage = { prompt_tokens: TOKENS_IN, completion_tokens: TOKENS_OUT, total_tokens: TOKENS_IN + TOKENS_OUT };
  yield { ...chunk({}, tool ? "tool_calls" : "stop"), usage };
  yield "[DONE]";
}

function* anthropicMessage({ text, tool, hang }, id, model) {
  yield { type: "message_start", message: { id, type: "message", role: "assistant", model, content: [], usage: { input_tokens: TOKENS_IN, output_tokens: 0 } } };
  const blocks = [
    text.length > 0 && [{ type: "text", text: "" }, text.map((text) => ({ type: "text_delta", text }))],
    tool && [{ type: "tool_use", id, name: tool[0], input: {} }, [{ type: "input_json_delta", partial_json: JSON.stringify(tool[1]) }]],
  ];
  for (const [index, [content_block, deltas]] of blocks.filter(Boolean).entries()) {
    yield { type: "content_block_start", index, content_block };
    for (const delta of deltas) yield { type: "content_block_delta", index, delta };
    if (hang) return;
    yield { type: "content_block_stop", index };
  }
  yield { type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage: { output_tokens: TOKENS_OUT } };
  yield { type: "message_stop" };
}

function* geminiContent({ text, tool, hang }) {
  const candidate = (parts, finishReason) => ({ candidates: [{ content: { role: "model", parts }, finishReason }] });
  for (const piece of text) yield candidate([{ text: piece }]);
  if (hang) return;
  const usageMetadata = { promptTokenCount: TOKENS_IN, candidatesTokenCount: TOKENS_OUT, totalTokenCount: TOKENS_IN + TOKENS_OUT };
  yield { ...candidate([tool ? { functionCall: { name: tool[0], args: tool[1] } } : { text: "" }], "STOP"), usageMetadata };
}

function* openAiResponse({ text, tool, hang }, id) {
  yield { type: "response.created", response: { id } };
  if (text.length > 0) {
    const item = { type: "message", id: `msg_${id}`, role: "assistant", content: [] };
    yield { type: "response.output_item.added", item };
    for (const delta of text) yield { type: "response.output_text.delta", item_id: item.id, delta };
    if (hang) return;
    yield { type: "response.output_item.done", item: { ...item, content: [{ type: "output_text", text: text.join("") }] } };
  }
  const call = typeof tool?.[1] === "string" ? { type: "custom_tool_call", input: tool[1] } : { type: "function_call", arguments: JSON.stringify(tool?.[1]) };
  if (tool) yield { type: "response.output_item.done", item: { call_id: id, name: tool[0], ...call } };
  const usage = { input_tokens: TOKENS_IN, output_tokens: TOKENS_OUT, output_tokens_details: { reasoning_tokens: 4 }, total_tokens: TOKENS_IN + TOKENS_OUT };
  yield { type: "response.completed", response: { id, usage } };
}

const FORMATS = { "/chat/completions": chatCompletion, "/messages": anthropicMessage, ":streamGenerateContent": geminiContent, "/responses": openAiResponse };

/** `undefined` for a path that asks for no answer. */
export function formatOf(url) {
  const format = Object.entries(FORMATS).find(([end]) => url.split("?")[0].endsWith(end))?.[1];
  const framed = (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`;
  return format && ((step, id, model) => [...format({ text: [], ...step }, id, model)].map(framed).join(""));
}
