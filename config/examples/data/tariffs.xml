<?xml version="1.0" encoding="UTF-8"?>
<tariffs published="2026-06-01">
  <tariff code="T-007">
    <name>Day &amp; night</name>
    <rate from="07:00">0.3120</rate>
    <rate from="23:00">0.1980</rate>
    <standing_charge>0.46</standing_charge>
  </tariff>
  <tariff code="T-012">
    <name>Flat</name>
    <rate from="00:00">0.2750</rate>
    <standing_charge>0.52</standing_charge>
  </tariff>
</tariffs>
