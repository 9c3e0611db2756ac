import { keepPreviousData, type QueryKey, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { server } from "./server";
import { report, source } from "./source";
import { getToken } from "./token";
import type { Subject } from "./types";

export function useOverview(subject: Subject) {
  return useQuery({
    queryKey: ["overview", subject],
    queryFn: () => source.overview(subject),
    placeholderData: (previous) => (previous?.session.session_id === subject.id ? previous : undefined),
    refetchInterval: ({ state: { data } }) =>
      data && (!data.is_whole || data.session.status === "recording") ? 700 : false,
    staleTime: 0,
    // Comparing lists of 10,000 items costs more than drawing them again.
    structuralSharing: false,
  });
}

/** Without the token there are none to see. */
export function useRunningForks() {
  const { data } = useQuery({
    queryKey: ["running forks"],
    queryFn: server.runningForks,
    enabled: !report && getToken() !== "",
    refetchInterval: ({ state }) => Boolean(state.data?.length) && 1000,
    staleTime: 0,
  });
  return data ?? [];
}

/** Asks one question at a time and then the latest, so that a held key never builds up a queue. */
export function useLatest<Q, T>(name: string, wanted: Q, ask: (question: Q) => Promise<T>) {
  const [question, setQuestion] = useState(wanted);
  const queryKey: QueryKey = [name, question];
  const query = useQuery({
    queryKey,
    queryFn: async () => ({ question, answer: await ask(question) }),
    placeholderData: keepPreviousData,
    structuralSharing: false,
    gcTime: 20_000,
  });
  const isBehind = JSON.stringify(question) !== JSON.stringify(wanted);
  if (isBehind && !query.isFetching) setQuestion(wanted);
  return { data: query.data, error: query.error, isStale: isBehind || query.isPlaceholderData };
}
