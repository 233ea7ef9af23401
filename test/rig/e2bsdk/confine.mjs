// Lets this process connect to the test's server, and to nothing else. Every client
// in Node, with TLS or without, connects through this one method, before any lookup.
import net from "node:net";
import { note } from "./journal.mjs";

const server = new URL(String(process.env.E2B_API_URL));
if (server.hostname !== "127.0.0.1" || process.env.E2B_SANDBOX_URL !== process.env.E2B_API_URL) {
  throw new Error("both of the SDKs' URLs must be one server's, on loopback");
}

const connect = net.Socket.prototype.connect;

/**
 * @this {net.Socket}
 * @param {any[]} args
 * @returns {net.Socket}
 */
net.Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const { host, port, path } = typeof first === "object" ? first : { port: first, host: second };
  if (!path && `${host}:${port}` === server.host) {
    return connect.apply(this, args);
  }
  note({ dialed: path || `${host}:${port}` });
  throw new Error("the rig allows no connection but to its server");
};
