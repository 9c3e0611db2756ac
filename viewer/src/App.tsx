import { report } from "./api/source";
import { Boundary } from "./components/Boundary";
import { useRoute } from "./route";
import { SessionView } from "./views/SessionView";
import { SessionsView } from "./views/sessions/SessionsView";

export function App() {
  const route = useRoute();
  const id = report ? report.overview.session.session_id : route.id;
  return (
    <Boundary key={`${id}/${route.tab}`}>
      {id === undefined ? <SessionsView route={route} /> : <SessionView id={id} route={{ ...route, id }} />}
    </Boundary>
  );
}
