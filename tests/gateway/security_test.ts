import assert from "node:assert/strict";
import https from "node:https";
import { Client } from "../../src/measure/client.ts";
import { guard } from "../../src/gateway/security.ts";
import { Code } from "../../src/oip/status.ts";
import { startInProcess } from "../support/vig.ts";
import { fate, frame, request, startRig } from "./rig.ts";

/** Token files, an authority with a server and a client certificate, and a stranger's certificate. */
async function secrets() {
  const folder = await Deno.makeTempDir({ prefix: "vig-test-" });
  const at = (name) => `${folder}/${name}`;
  const issue = async (name, ...more) => {
    const args =
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name} -keyout ${name}.key -out ${name}.pem`;
    assert((await new Deno.Command("openssl", { args: [...args.split(" "), ...more], cwd: folder }).output()).success);
  };
  const leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"];
  await issue("ca");
  await issue("stranger", ...leaf);
  for (const name of ["server", "client"]) await issue(name, "-CA", "ca.pem", "-CAkey", "ca.key", ...leaf);
  await Deno.writeTextFile(at("tokens"), "\uFEFF# cameras\r\nuser-token\r\n");
  await Deno.writeTextFile(at("admins"), "admin-token\n");
  await Deno.writeTextFile(at("empty"), "\n");
  const read = (name) => Deno.readTextFileSync(at(name));
  const as = (name) => ({ ca: read("ca.pem"), ...(name && { cert: read(`${name}.pem`), key: read(`${name}.key`) }) });
  return { at, as, [Symbol.asyncDispose]: () => Deno.remove(folder, { recursive: true }) };
}

function get(url, options) {
  return new Promise((resolve) => {
    https.get(url, { ...options, agent: false }, (response) => resolve(response.resume().statusCode)).on(
      "error",
      () => resolve("refused"),
    );
  });
}

Deno.test("with tokens, every door needs one, and admin calls need the admin's", async () => {
  await using files = await secrets();
  const security = { token_file: files.at("tokens"), admin_token_file: files.at("admins") };
  await using rig = await startRig({}, { backend: { security }, options: { http: "127.0.0.1:0" } });
  for (
    const [token, infer, load, http] of [
      [undefined, "unauthenticated", "unauthenticated", 401],
      ["# cameras", "unauthenticated", "unauthenticated", 401],
      ["user-token", "ok", "forbidden", 404],
      ["admin-token", "ok", Code.UNIMPLEMENTED, 404],
    ]
  ) {
    const client = new Client(rig.grpc, { token });
    assert.equal(await fate(client.infer(request("a"))), infer);
    assert.equal(await fate(client.call("RepositoryModelLoad", { model_name: "a" })), load);
    client.close();
    for (const door of [rig.http, rig.admin]) {
      const response = await fetch(`http://${door}/nothing`, {
        headers: token ? { authorization: `Bearer ${token}` } : {},
      });
      await response.body.cancel();
      assert.equal(response.status, http);
    }
  }
  for (const [token, expected] of [[rig.local.token, "ok"], [undefined, "unauthenticated"]]) {
    const own = new Client(rig.local.grpc, { token });
    assert.equal(await fate(own.infer(request("a"))), expected);
    own.close();
  }
});

Deno.test("with mTLS, every door admits only certificates from the authority", async () => {
  await using files = await secrets();
  const security = { tls_cert: files.at("server.pem"), tls_key: files.at("server.key"), client_ca: files.at("ca.pem") };
  await using rig = await startRig({}, { backend: { security }, options: { http: "127.0.0.1:0" } });
  for (const [who, admitted] of [["client", true], ["stranger", false], [undefined, false]]) {
    const call = rig.open("ModelInfer", {}, rig.connect(files.as(who), "https"));
    call.stream.end(frame("a", who ?? "nobody", {}, 200_000));
    assert.equal(await call.reason, admitted ? Code.OK : undefined);
    for (const door of [rig.http, rig.admin]) {
      assert.equal(await get(`https://${door}/nothing`, files.as(who)), admitted ? 404 : "refused");
    }
  }
  assert.deepEqual(rig.ran(), ["client"]);
});

Deno.test("an address beyond loopback is refused without authentication", async () => {
  await using files = await secrets();
  for (
    const security of [{}, { admin_token_file: files.at("admins") }, {
      tls_cert: files.at("server.pem"),
      tls_key: files.at("server.key"),
    }]
  ) {
    for (const door of ["listen", "metrics", "http"]) {
      await assert.rejects(startRefused(security, { [door]: "0.0.0.0:0" }), /--insecure-open/);
    }
  }
});

Deno.test("beyond loopback nobody administers without the admin token", () => {
  assert.equal(guard("0.0.0.0:9001", () => ({}))([], "peer").admin, false);
  assert.equal(guard("[::1]:9001", () => ({}))([], "peer").admin, true);
});

Deno.test("half-configured security is an error that names the cause", async () => {
  await using files = await secrets();
  const [tls_cert, tls_key] = [files.at("server.pem"), files.at("server.key")];
  for (
    const [security, message] of [
      [{ tls_cert }, /tls_cert: needs tls_key/],
      [{ client_ca: files.at("ca.pem") }, /client_ca: needs tls_cert/],
      [{ tls_cert, tls_key: files.at("client.key") }, /tls_key does not belong to tls_cert/],
      [{ tls_cert, tls_key, client_ca: files.at("tokens") }, /client_ca is not a PEM file/],
      [{ token_file: files.at("empty") }, /holds no token/],
      [{ token_file: files.at("absent") }, /no such file/],
    ]
  ) await assert.rejects(startRefused(security), message);
});

/** Fails before any socket is opened. */
function startRefused(security, options) {
  return startInProcess({ backend: { grpc_endpoint: "127.0.0.1:1", security } }, options);
}
