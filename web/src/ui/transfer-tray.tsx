import type { ReactNode } from "react";
import { useTransfers } from "../api/transfers.js";
import { size } from "./format.js";

export function TransferTray(): ReactNode {
  const transfers = useTransfers();
  if (transfers.length === 0) return null;
  return (
    <aside className="tray card stack" aria-label="Uploads">
      {transfers.map(({ id, file, sentBytes, cancel }) => (
        <div key={id} className="stack tight">
          <strong>{file.name}</strong>
          <progress aria-label={`Upload of ${file.name}`} value={sentBytes} max={file.size || 1} />
          <div className="row spread">
            <span className="muted">
              {size(sentBytes)} of {size(file.size)}
            </span>
            <button className="quiet" aria-label={`Cancel the upload of ${file.name}`} onClick={cancel}>
              Cancel
            </button>
          </div>
        </div>
      ))}
    </aside>
  );
}
