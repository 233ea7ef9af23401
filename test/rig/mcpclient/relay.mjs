// Does with the SDK what each line of stdin asks, and answers with a line.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const client = new Client({ name: "test", version: "1" });
const aborts = new Map();
const say = (message) => console.log(JSON.stringify(message));
let transport;

function reportStrayLines() {
  // On a busy machine the SDK may read a notification and its result at once, and then handles
  // them in the wrong order. So their order is checked here, as they arrive.
  const answered = new Set();
  transport.onmessage = ({ id, method, params }) => {
    if (!method) answered.add(id);
    else if (answered.has(params?.progressToken)) say({ id: 0, error: "progress came after its result" });
  };
  client.onerror = (error) => {
    if (!error.message.includes("progress notification for an unknown token")) say({ id: 0, error: String(error) });
  };
}

const operations = {
  async connect(_, { url, headers, command, args, env, cwd }) {
    transport = url
      ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
      : new StdioClientTransport({ command, args, env, cwd });
    if (!url) reportStrayLines();
    await client.connect(transport);
    // Having listed the tools, the SDK checks each result against its schema.
    const { tools } = await client.listTools();
    return { tools, instructions: client.getInstructions(), sessionId: transport.sessionId, pid: transport.pid };
  },
  call(id, params) {
    aborts.set(id, new AbortController());
    return client.callTool(params, undefined, { signal: aborts.get(id).signal, onprogress: (progress) => say({ id, progress }) });
  },
  cancel: (_, id) => aborts.get(id).abort(),
  async close() {
    await transport?.terminateSession?.();
    await client.close();
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, operation, params } = JSON.parse(line);
  Promise.resolve(operations[operation](id, params)).then(
    (result) => say({ id, result: result ?? {} }),
    (error) => say({ id, error: String(error) }),
  );
}
await client.close();
