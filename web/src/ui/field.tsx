import { type ReactNode, useId } from "react";

export interface FieldProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
  /** Values and their names, for a choice. */
  options?: [string, string][];
  /** Values and their names, which are offered while typing. */
  suggestions?: [string, string][];
  type?: "text" | "date" | "search";
  placeholder?: string;
  help?: string;
  fault?: string;
  isWide?: boolean;
  isReadOnly?: boolean;
}

export function Field(props: FieldProps): ReactNode {
  const {
    label,
    value,
    onChange,
    options,
    suggestions,
    type = "text",
    placeholder,
    help,
    fault,
    isWide,
    isReadOnly,
  } = props;
  const id = useId();
  const common = {
    id,
    value,
    "aria-invalid": Boolean(fault),
    "aria-describedby": (fault ?? help) && `${id}-note`,
    onChange: ({ target }: { target: { value: string } }) => onChange(target.value),
  };
  return (
    <div className={isWide ? "field wide" : "field"}>
      <label htmlFor={id}>{label}</label>
      {options ? (
        <select {...common}>
          {options.some(([known]) => known === value) || <option value={value}>{value}</option>}
          <Options options={options} />
        </select>
      ) : (
        <input
          {...common}
          type={type}
          placeholder={placeholder}
          readOnly={isReadOnly}
          list={suggestions && `${id}-list`}
          autoComplete="off"
          autoCapitalize="off"
          spellCheck={false}
        />
      )}
      {suggestions && (
        <datalist id={`${id}-list`}>
          <Options options={suggestions} />
        </datalist>
      )}
      {(fault ?? help) && (
        <small id={`${id}-note`} className={fault && "fault"}>
          {fault ?? help}
        </small>
      )}
    </div>
  );
}

function Options({ options }: { options: [string, string][] }): ReactNode {
  return options.map(([value, name]) => (
    <option key={value} value={value}>
      {name}
    </option>
  ));
}
