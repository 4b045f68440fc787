import { Component, type ReactNode } from "react";
import { Failure } from "./states.js";

/** Without it, a view that throws would leave a blank page. */
export class SafetyNet extends Component<{ children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error): { error: Error } {
    return { error: new Error(`This view has failed, which is a fault in Harvester: ${error.message}`) };
  }

  override render(): ReactNode {
    const { error } = this.state;
    return error ? <Failure error={error} retry={() => this.setState({ error: undefined })} /> : this.props.children;
  }
}
