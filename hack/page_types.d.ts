// The types that the web page's comments name. Those of the API are generated from its OpenAPI schema by `make lint`.

import type { components, paths } from "../build/openapi.js";
import type { Column as TableColumn } from "../operator/gputracker/api/page/table.js";

declare global {
  type Schemas = components["schemas"];
  type Route = { [Path in keyof paths]: paths[Path] extends { get: object } ? Path : never }[keyof paths];
  type Reply<R extends Route> = paths[R]["get"]["responses"][200]["content"]["application/json"];
  type Query<R extends Route> = Omit<NonNullable<paths[R]["get"]["parameters"]["query"]>, "output">;
  type AnyQuestion = { route: Route; query: object; nodeName?: string; headers?: Record<string, string> };
  type Question<R extends Route> = Omit<AnyQuestion, "query"> & { route: R; query: Query<R> };

  /** What can be put into an element. `false`, null and undefined stand for nothing. */
  type Child = Node | string | number | false | null | undefined | Child[];
  type Column<Row> = TableColumn<Row>;
  type Columns<Row> = (Column<Row> | false)[];
}
