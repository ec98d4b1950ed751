// Usage: npm start -- HOST:PORT KEYWORDS
import { ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { ErrorDetailSchema, ErrorReason } from "./gen/nearwise/v1/errors_pb.js";
import { NearwiseService } from "./gen/nearwise/v1/service_pb.js";

const [address = "127.0.0.1:50051", keywords = "coffee wifi"] = process.argv.slice(2);
const client = createClient(NearwiseService, createGrpcTransport({ baseUrl: `http://${address}` }));

try {
  const stream = client.search({
    preferences: [{ keywords, radius: 300 }],
    limit: { case: "k", value: 5n },
  });
  for await (const response of stream) {
    for (const { rank, id, name, score, matches } of response.hits) {
      const near = matches[0].name;
      console.log(JSON.stringify({ rank: Number(rank), id, name, score, near }));
    }
  }
} catch (thrown) {
  const error = ConnectError.from(thrown);
  const [detail] = error.findDetails(ErrorDetailSchema);
  console.error(detail ? `${ErrorReason[detail.reason]}: ${error.rawMessage}` : error.message);
  process.exitCode = 1;
}
