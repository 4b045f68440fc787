-- The tables of review-events.json, as Hibernate Envers makes them, with a few changes in them.
CREATE TABLE revinfo (rev serial PRIMARY KEY, revtstmp bigint NOT NULL);
CREATE TABLE review_aud (id bigint, rev integer REFERENCES revinfo, status text, status_mod boolean, PRIMARY KEY (rev, id));

INSERT INTO revinfo (revtstmp) VALUES (1781337600000), (1781341200000), (1781344800000);
INSERT INTO review_aud VALUES
  (1, 1, 'PENDING', true), (2, 1, 'PENDING', true),
  (1, 2, 'PENDING', false),
  (1, 3, 'DONE', true), (2, 3, 'DISMISSED', true);
