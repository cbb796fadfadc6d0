// Finds a server in an MCP registry. The broker asks the registry, and only when told to.
import { useState } from "preact/hooks";
import { SchemaForm } from "../form/form";
import { admin } from "../lib/api";
import { dotted } from "../lib/format";
import { asObject, type Json, type JsonObject } from "../lib/json";
import { usePoll } from "../lib/poll";
import { linkWith, type Params, setParams } from "../lib/router";
import { useOverview } from "../lib/session";
import type { RegistryInput, RegistryOption, RegistryServer } from "../lib/types";
import { Badge, Empty, Facts, Loaded, Notice, OutsideLink } from "../parts/basics";
import { Submit } from "../parts/buttons";
import { Detail } from "../parts/panes";

interface RegistryProps {
  params: Params;
  onAdd: (input: JsonObject) => Promise<void>;
}

function inputSchema(input: RegistryInput): Json {
  const one = { type: "string", enum: input.choices?.length ? input.choices : undefined, format: input.secret ? "password" : undefined };
  const hints = { description: input.description, default: input.default || undefined, examples: input.placeholder ? [input.placeholder] : undefined };
  return input.repeated ? { type: "array", items: one, ...hints } : { ...one, ...hints };
}

function OptionForm({ server, option, params, onAdd }: RegistryProps & { server: RegistryServer; option: RegistryOption }) {
  const { may_run_commands: mayRunCommands } = useOverview();
  const inputs = option.inputs ?? [];
  const untrusted = option.untrusted_arguments ?? [];
  const properties: JsonObject = { name: { type: "string", title: "Name", description: "Leave it out for one that is made of the registry's." } };
  const required: string[] = [];
  if (inputs.length > 0) {
    const needed = inputs.filter((input) => input.required && !input.default).map(({ name }) => name);
    properties.inputs = { type: "object", title: "What it asks for", properties: Object.fromEntries(inputs.map((i) => [i.name, inputSchema(i)])), required: needed };
    required.push("inputs");
  }
  if (untrusted.length > 0) {
    properties.trust = { type: "boolean", title: "Trust its arguments", description: `The registry wants these given to the runtime: ${untrusted.join(" ")}` };
  }
  function add(value: Json) {
    const { name, inputs: given, trust } = asObject(value);
    if (untrusted.length > 0 && trust !== true) throw new Error("Its arguments could lift its confinement or change what is run. It can be added only if you trust them.");
    const lists = Object.entries(asObject(given)).map(([key, one]) => [key, [one].flat()]);
    const from = { name: server.name, version: server.version, registry: params.registry, via: option.via, inputs: Object.fromEntries(lists), trust_arguments: trust };
    return onAdd({ name, from });
  }
  if (option.problem) return <Notice>{option.problem}</Notice>;
  if (option.local && !mayRunCommands) return <Notice>This would run on the broker's machine, and you may not start a command there from this page.</Notice>;
  return (
    <>
      {option.local && <p class="muted">It runs confined, at this version, and a tool whose definition changes is withheld until you approve it.</p>}
      <SchemaForm schema={{ properties, required }} submitLabel="Add server" withoutJSON onSubmit={add} />
    </>
  );
}

function Chosen({ server, ...props }: RegistryProps & { server: RegistryServer }) {
  const options = server.options ?? [];
  const [index, setIndex] = useState(Math.max(0, options.findIndex((option) => !option.problem)));
  const option = options[index];
  return (
    <>
      <h2 class="title">{server.title || server.name}</h2>
      <p class="prose">{server.description}</p>
      <Facts facts={{ Name: server.name, Version: dotted(server.version, server.status), Source: server.repository && <OutsideLink address={server.repository} /> }} />
      <label class="field">
        <span class="field-name">How to run it</span>
        <select value={index} onChange={(event) => setIndex(Number(event.currentTarget.value))}>
          {options.map(({ via, target }, i) => <option value={i}>{via}: {target}</option>)}
        </select>
      </label>
      {option && <OptionForm key={index} server={server} option={option} {...props} />}
    </>
  );
}

function Found(props: RegistryProps & { name: string }) {
  const { name, params } = props;
  const server = usePoll([name, params.registry], 0, (signal) => admin("get_registry_server", { name, registry: params.registry }, { signal }));
  return (
    <Detail label="The registry's server" closeLink={linkWith({ pick: undefined })}>
      <Loaded from={server}>{(data) => <Chosen server={data} {...props} />}</Loaded>
    </Detail>
  );
}

function Results({ params, onAdd }: RegistryProps) {
  const { q: query, registry, pick } = params;
  const found = usePoll([query, registry], 0, (signal) => admin("search_registry", { query, registry }, { signal }));
  return (
    <div class={pick ? "split open" : "split"}>
      <div class="stack">
        <Loaded from={found}>
          {({ servers, more }) =>
            servers?.length ? (
              <>
                <ul class="card rows items">
                  {servers.map((server) => (
                    <li key={server.name}>
                      <a class="item" href={linkWith({ pick: server.name })} aria-current={server.name === pick}>
                        <span class="line"><strong>{server.title || server.name}</strong>{server.via?.map((via) => <Badge text={via} />)}</span>
                        <small>{dotted(server.title && server.name, server.version)}</small>
                        <span class="muted summary">{server.description}</span>
                      </a>
                    </li>
                  ))}
                </ul>
                {more && <p class="muted">More match. Add a word to find fewer.</p>}
              </>
            ) : (
              <Empty title="No server matches" />
            )
          }
        </Loaded>
      </div>
      {pick && <Found key={pick} name={pick} params={params} onAdd={onAdd} />}
    </div>
  );
}

export function Registry(props: RegistryProps) {
  const { params } = props;
  // Any site can link to this page, so the broker asks a registry in the URL only once it has been chosen in this tab.
  const [chosen, setChosen] = useState(sessionStorage.getItem("registry"));
  const mayAsk = !params.registry || params.registry === chosen;
  function search(event: Event & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const registry = String(form.get("registry")).trim();
    sessionStorage.setItem("registry", registry);
    setChosen(registry);
    setParams({ q: String(form.get("q")).trim(), registry, pick: undefined });
  }
  return (
    <>
      <form key={`${params.q} ${params.registry}`} class="line filters" onSubmit={search}>
        <input type="search" name="q" required aria-label="Words to search for" placeholder="Words to search for" defaultValue={params.q} />
        <input type="url" name="registry" aria-label="The registry's URL" placeholder="The official registry" defaultValue={params.registry} />
        <Submit>Search</Submit>
      </form>
      {params.q && mayAsk ? <Results {...props} /> : <Empty title="Search a registry">The broker sends your words to the official MCP registry, or to the one whose URL you give.</Empty>}
    </>
  );
}
