import { useRef } from "preact/hooks";
import { admin } from "../lib/api";
import { duration } from "../lib/format";
import { asNumber, display, type Json } from "../lib/json";
import { usePoll } from "../lib/poll";
import { link, linkWith, type Params } from "../lib/router";
import type { BrokerEvent } from "../lib/types";
import { Badge, Empty, Heading, Loaded, Time, type Tone } from "../parts/basics";
import { SearchFilter, SelectFilter } from "../parts/filters";
import { LiveControls, useHeld } from "../parts/panes";
import { JsonBlock } from "../parts/values";

const kept = 200;
/** maxRead is the most events that the broker gives at once. */
const maxRead = 10_000;
const maxGist = 200;

const isFailure = ({ kind, payload }: BrokerEvent) =>
  (/_(failed|refused|rejected|dropped|denied)$/.test(kind) && payload?.outcome !== "cancelled") || payload?.outcome === "error";

interface Group {
  name: string;
  label: string;
  kinds?: string[];
  /** keep narrows what the broker cannot: a tool's own failure is a completed call. */
  keep?: (event: BrokerEvent) => boolean;
}

const groups: Group[] = [
  { name: "", label: "All kinds" },
  { name: "calls", label: "Tool calls", kinds: ["tool_call_*", "call_refused"] },
  { name: "failures", label: "Failures", keep: isFailure },
  { name: "sessions", label: "Sessions", kinds: ["session_*"] },
  { name: "runs", label: "Workflow runs", kinds: ["run_*"] },
  {
    name: "changes",
    label: "Changes",
    kinds: ["config_*", "source_*", "connection_*", "auth_logged_*", "tool_changed", "tool_approved", "token_*", "principal_*", "approval_*"],
  },
];

function toneOf(event: BrokerEvent): Tone {
  if (isFailure(event)) return "bad";
  if (event.kind.endsWith("_completed")) return "good";
  return event.kind === "tool_changed" || event.kind === "run_waiting" ? "warn" : "plain";
}

const keyOf = (event: BrokerEvent) => [event.time, event.kind, event.call_id ?? event.capability_id ?? event.connection_id ?? ""].join(" ").trim();

function Row({ event, isOpen }: { event: BrokerEvent; isOpen: boolean }) {
  const { duration_ms: took, ...rest } = event.payload ?? {};
  const milliseconds = asNumber(took);
  const gist = rest.error ?? rest.outcome ?? rest.input ?? (Object.keys(rest).length > 0 ? rest : "");
  return (
    <li>
      <a class="item call event" href={linkWith({ event: isOpen ? undefined : keyOf(event) })} aria-expanded={isOpen}>
        <span class="state"><Badge text={event.kind} tone={toneOf(event)} /></span>
        <span class="what">{event.capability_id ?? event.connection_id}</span>
        <span class="gist summary muted">{display(gist).slice(0, maxGist)}</span>
        <span class="who muted">{event.principal}</span>
        <span class="when muted"><Time at={event.time} /></span>
        <span class="took number">{milliseconds !== undefined && duration(milliseconds)}</span>
      </a>
      {isOpen && (
        <div class="stack tight record">
          <JsonBlock value={event} />
          {event.call_id && <p><a href={link("calls", { call: event.call_id })}>The call's record</a></p>}
        </div>
      )}
    </li>
  );
}

interface Feed {
  filter: string;
  rows: BrokerEvent[];
  next?: Json;
}

function useFeed(params: Params) {
  const group = groups.find(({ name }) => name === params.kinds);
  const limit = group?.keep ? maxRead : kept;
  const query = { kinds: group?.kinds, connection_id: params.server && `${params.server}*`, call_id: params.call, limit };
  const filter = JSON.stringify(query);
  const feed = useRef<Feed>({ filter, rows: [] });
  return usePoll(filter, 1000, async (signal) => {
    let earlier: Feed = feed.current.filter === filter ? feed.current : { filter, rows: [] };
    let page = await admin("get_broker_events", { ...query, after: earlier.next }, { signal });
    // More has happened than the page holds, so skip to the newest.
    if (earlier.next !== undefined && page.events.length === limit) {
      earlier = { filter, rows: [] };
      page = await admin("get_broker_events", query, { signal });
    }
    const fresh = page.events.filter((event) => group?.keep?.(event) ?? true).reverse();
    signal.throwIfAborted();
    feed.current = { filter, rows: [...fresh, ...earlier.rows].slice(0, kept), next: page.next };
    return feed.current;
  });
}

export function EventsPage({ params }: { params: Params }) {
  const feed = useFeed(params);
  const held = useHeld(feed.data, keyOf, Boolean(params.event));
  return (
    <>
      <Heading title="Events" lead={`The newest ${kept}, as they happen.`}><LiveControls held={held} pageSize={kept} /></Heading>
      <div class="line filters">
        <SearchFilter param="server" label="Server" />
        <SelectFilter param="kinds" label="Kinds" options={groups.map(({ name, label }) => [name, label])} />
        {params.call && <span class="muted">Only those of the call {params.call}. <a href={linkWith({ call: undefined })}>Show all</a></span>}
      </div>
      <Loaded from={feed}>
        {() =>
          held.rows.length === 0 ? (
            <Empty title="No events">Those that match appear here as they happen.</Empty>
          ) : (
            <ul class="card rows calls" {...held.listProps}>
              {held.rows.map((event) => <Row key={keyOf(event)} event={event} isOpen={keyOf(event) === params.event} />)}
            </ul>
          )
        }
      </Loaded>
    </>
  );
}
