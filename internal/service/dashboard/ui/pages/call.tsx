// One call's whole record, and the means to send it again.
import { useState } from "preact/hooks";
import { SchemaForm } from "../form/form";
import { admin } from "../lib/api";
import { dotted, duration, shortID, size } from "../lib/format";
import { startJob } from "../lib/jobs";
import { type Json, stringify } from "../lib/json";
import { usePoll } from "../lib/poll";
import { link, linkWith } from "../lib/router";
import { useOverview } from "../lib/session";
import type { CallRecord, ListName } from "../lib/types";
import { Badge, Command, Facts, Fold, Loaded, Notice, Problem, Time } from "../parts/basics";
import { Button } from "../parts/buttons";
import { Result } from "../parts/content";
import { CallView, useJob } from "../parts/job";
import { Detail } from "../parts/panes";
import { JsonBlock, TextBlock } from "../parts/values";
import { argumentsSchema } from "./item";

const listOf: Record<string, ListName> = { "tools/call": "tools", "prompts/get": "prompts", "resources/read": "resources" };

export const titleOf = (call: CallRecord) => call.name || call.method;

/** useProject returns the config's innermost project that a call was made in, or "". */
function useProject({ project: workspace = "" }: CallRecord): string {
  const around = useOverview().projects?.filter((project) => workspace === project || ["/", "\\"].some((slash) => workspace.startsWith(project + slash)));
  return around?.toSorted((a, b) => b.length - a.length)[0] ?? "";
}

function EditForm({ call, running, send }: { call: CallRecord; running: boolean; send: (edited: Json) => void }) {
  const project = useProject(call);
  const name = { list: listOf[call.method], connection_id: call.connection_id, name: call.name };
  // Without its definition, the arguments can still be edited as JSON.
  const schema = usePoll(call.id, 0, (signal) => admin("get_catalog_item", name, { signal, project }).then(argumentsSchema, () => ({})).then((found) => found ?? {}));
  return (
    <Loaded from={schema}>
      {(data) => (
        <SchemaForm
          schema={data}
          initial={call.arguments}
          memoryKey={`replay ${call.id}`}
          submitLabel="Send"
          disabled={running}
          onSubmit={send}
          before={stringify(call.arguments).includes("[redacted]") && <Notice>An edited call is sent as you see it, so fill in what is [redacted].</Notice>}
        />
      )}
    </Loaded>
  );
}

function Replay({ call }: { call: CallRecord }) {
  const [editing, setEditing] = useState(false);
  const key = `replay ${call.id}`;
  const running = useJob(key)?.state === "running";
  const project = useProject(call);
  const send = (edited?: Json) => startJob({ key, title: titleOf(call), operation: "send_request", input: { replay_of: call.id, arguments: edited } });
  const isEditable = (call.method === "tools/call" || call.method === "prompts/get") && !call.arguments_cut;
  return (
    <>
      <div class="line">
        {!call.not_replayable && <Button class={editing ? undefined : "primary"} disabled={running} onClick={() => send()}>Replay</Button>}
        {isEditable && !editing && <Button onClick={() => setEditing(true)}>Edit and replay</Button>}
        <small>{call.not_replayable ? `It cannot be replayed as it was: ${call.not_replayable}.` : "A replay is a real call, with your rights."}</small>
      </div>
      {editing && <EditForm call={call} running={running} send={send} />}
      <CallView jobKey={key} origin={{ server: call.connection_id, project }} />
    </>
  );
}

function Record({ call }: { call: CallRecord }) {
  const project = useProject(call);
  const list = listOf[call.method];
  const server = call.connection_id;
  const inCatalog = list && server && !server.startsWith("wf.") && link("catalog", { list, project, from: server, item: call.name });
  const cut = (isCut?: boolean) => isCut && <small> cut to fit the record</small>;
  return (
    <>
      <div>
        <div class="line"><h2 class="title">{titleOf(call)}</h2><Badge text={call.outcome.replace("_", " ")} /></div>
        <p class="muted">{dotted(call.method, server && `to ${shortID(server)}`)}{inCatalog && <> · <a href={inCatalog}>in the catalog</a></>}</p>
      </div>
      {call.error && call.failed && (call.outcome === "error" ? <div class="failure"><TextBlock text={call.error} /></div> : <Problem text={call.error} />)}
      {call.arguments !== undefined && <div><h3>Arguments{cut(call.arguments_cut)}</h3><JsonBlock value={call.arguments} /></div>}
      {call.result !== undefined && !call.failed && call.outcome !== "cancelled" && (
        <div class="stack tight"><h3>Recorded result{cut(call.result_cut)}</h3><Result result={call.result} origin={{ server, project }} /></div>
      )}
      <Facts
        facts={{
          Ended: <><Time at={call.time} />, after {duration(call.duration_ms)}</>,
          Caller: call.principal && <a href={link("calls", { caller: call.principal })}>{call.principal}</a>,
          Client: dotted(call.client, call.address),
          Project: call.project,
          Run: call.run && <a href={link("run", { id: call.run })}>{call.run}</a>,
          "Replay of": call.replay_of && <a href={linkWith({ call: call.replay_of })}>{call.replay_of}</a>,
          "Approved by": call.approver,
          Interceptors: call.verdicts?.map((v) => <p>{dotted(v.interceptor, v.stage, v.verdict, v.reason)}</p>),
          Size: `${size(call.request_bytes)} sent, ${size(call.response_bytes)} received`,
          Events: <a href={link("events", { call: call.id })}>{call.id}</a>,
        }}
      />
      {call.result === undefined && !call.failed && call.outcome !== "cancelled" && <small>Results are recorded only with the setting record: full.</small>}
      <Fold summary="The whole record">
        <div class="stack tight">
          <JsonBlock value={call} />
          <Command words={`calls show ${call.id}`} />
        </div>
      </Fold>
      <hr />
      <Replay call={call} />
    </>
  );
}

export function CallDetail({ id, closeLink }: { id: string; closeLink: string }) {
  const call = usePoll(id, 0, (signal) => admin("read_call", { id }, { signal }));
  return (
    <Detail label="The chosen call" closeLink={closeLink}>
      <Loaded from={call}>{(data) => <Record call={data} />}</Loaded>
    </Detail>
  );
}
