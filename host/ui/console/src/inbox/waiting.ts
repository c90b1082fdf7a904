import { createContext } from "react";

import { allWaiting, BETWEEN_LOOKS_MS, WAITING_EVENTS, type Waiting } from "../../../shared/waiting.js";
import { useQuery, type Query } from "../hooks.js";
import { usePolling } from "../polling.js";

/** So that the page asks once, for its header and its inbox. */
export const WaitingContext = createContext<Query<Waiting[]>>({ reload: () => {} });

export function useWaiting(): Query<Waiting[]> {
  const query = useQuery(allWaiting, { events: [...WAITING_EVENTS] });
  usePolling(query, query.data?.some(({ run }) => run) ? BETWEEN_LOOKS_MS : undefined);
  return query;
}
