import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import "./styles/base.css";
import "./styles/components.css";
import { App } from "./App";
import { takeTokenFromAddress } from "./api/token";

const queries = new QueryClient({
  defaultOptions: {
    // The server is on this machine, so it answers even when the browser thinks itself offline.
    queries: { retry: false, staleTime: Infinity, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
});

takeTokenFromAddress();
createRoot(document.getElementById("app") ?? document.body).render(
  <QueryClientProvider client={queries}>
    <App />
  </QueryClientProvider>,
);
