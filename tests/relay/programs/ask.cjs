// node ask.cjs BASE_URL FILE: sends a saved chat with the `openai` package, whole and then streamed.
const { readFileSync } = require("node:fs");
const { OpenAI } = require("openai");

async function ask(baseURL, file) {
  const client = new OpenAI({ baseURL, apiKey: "unused", maxRetries: 0 });
  const chat = JSON.parse(readFileSync(file, "utf8"));
  const { data, response } = await client.chat.completions.create(chat).withResponse();
  const streamed = await client.chat.completions.stream(chat).finalContent();
  const dropped = Number(response.headers.get("x-trim-dropped"));
  console.log(JSON.stringify({ whole: data.choices[0].message.content, streamed, dropped }));
}

ask(...process.argv.slice(2));
