import { Component, type ReactNode } from "react";
import { Notice } from "./Notice";

/** A fault in one view must not leave a blank page with no way back. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <main className="centred">
        <Notice level="error">This view could not be shown: {this.state.error.message}</Notice>
        <a href="#/">Back to the start</a>
      </main>
    );
  }
}
