import { type ReactNode, useState } from "react";

interface DropZoneProps {
  label: string;
  help?: string;
  takesOne?: boolean;
  isDisabled?: boolean;
  onFiles: (files: File[]) => void;
}

export function DropZone({ label, help, takesOne, isDisabled, onFiles }: DropZoneProps): ReactNode {
  const [isOver, setOver] = useState(false);
  const [folder, setFolder] = useState<string>();
  const take = (files: FileList | null): void => void (files?.length && !isDisabled && onFiles([...files]));
  return (
    <label
      className={isOver ? "drop over" : "drop"}
      onDragOver={(event) => (event.preventDefault(), setOver(true))}
      onDragLeave={() => setOver(false)}
      onDrop={(event) => {
        event.preventDefault();
        setOver(false);
        const dropped = [...event.dataTransfer.items]
          .map((item) => item.webkitGetAsEntry())
          .find((entry) => entry?.isDirectory);
        setFolder(dropped?.name);
        if (!dropped) take(event.dataTransfer.files);
      }}
    >
      <input
        className="unseen"
        type="file"
        multiple={!takesOne}
        disabled={isDisabled}
        onChange={({ target }) => (take(target.files), (target.value = ""))}
      />
      <strong>{label}</strong>
      <span className="muted">or click to choose{help && `. ${help}`}</span>
      {folder && (
        <span className="fault" role="alert">
          {folder} is a folder. Open it, and drop its files.
        </span>
      )}
    </label>
  );
}
