// Who changed what.

import { get } from "./api.js";
import { card, formatTime, pagedCard, table } from "./dom.js";

export function auditScreen(screen) {
  return [pagedCard(screen, card("audit", "Audit trail"), async (after) => {
    const { events, next } = await get("/internal/audit", { after, limit: 50 });
    const rows = events.map(({ time, actor, action, target }) => [formatTime(time), actor, action, target ?? "–"]);
    return { view: table(["Time, UTC", "Who", "Did", "To"], rows, "Nothing has been changed."), next };
  })];
}
