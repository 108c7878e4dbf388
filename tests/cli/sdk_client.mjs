// The official TypeScript SDK as a client of `jsrepl mcp`: node sdk_client.mjs NODE_MODULES JOB, for test_mcp.py.
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const { server, cells } = JSON.parse(process.argv[3]);
const questions = [];
const replies = [];
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
  questions.push(params.message);
  return { action: "accept", content: {} };
});
await client.connect(new StdioClientTransport(server));
const { tools } = await client.listTools();
for (const code of cells) replies.push((await client.callTool({ name: "js_eval", arguments: { code } })).content[0].text);
await client.close();
console.log(JSON.stringify({ tools, questions, replies }));
