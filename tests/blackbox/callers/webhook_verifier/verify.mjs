// Reads {secret, headers, body}, and prints the event if the reference library finds it well signed.
import { readFileSync } from "node:fs";

import { Webhook } from "standardwebhooks";

const { secret, headers, body } = JSON.parse(readFileSync(0, "utf8"));
console.log(JSON.stringify(new Webhook(secret).verify(body, headers)));
