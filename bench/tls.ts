/** A proxy that ends TLS, against a direct call in plain text. */
import { frame } from "./rig/client.ts";
import { CAMERA, compareRoutes } from "./rig/proxies.ts";
import type { Rig } from "./rig/rig.ts";

export default async function tls(rig: Rig): Promise<void> {
  const [{ address: backend }, { certificate, key }] = await Promise.all([rig.backend(), rig.tls()]);
  const security = { tls_cert: certificate, tls_key: key };
  const vig = await rig.vig(rig.config({ grpc_endpoint: backend, security }, { camera: CAMERA }));
  const nginx = await rig.nginx(backend, { tls: { certificate, key } });
  await compareRoutes(rig, {
    direct: { address: backend },
    vig: { address: vig.address, certificate },
    nginx: { address: nginx.address, certificate },
  }, {
    "TLS, 1 KB": { files: [frame(rig, "camera", 1024)] },
    "TLS, 600 KB": { files: [frame(rig, "camera", 600_000)] },
    "TLS, 6 MB": { files: [frame(rig, "camera", 6_000_000)] },
  });
}
