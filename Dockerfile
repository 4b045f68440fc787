ARG BASE=node:24.16.0-bookworm-slim

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json tsconfig.build.json ./
COPY scripts/build.ts scripts/bundle*.ts scripts/code-cache.ts scripts/
COPY src src
COPY web web
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM ${BASE}
WORKDIR /app
COPY package.json LICENSE ./
COPY config config
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/harvester && install -d -o 1000 -g 1000 /data
# With no settings the store is /data/harvester-data.
WORKDIR /data
VOLUME /data
ENV NODE_ENV=production
EXPOSE 8080
USER 1000:1000
ENTRYPOINT ["harvester"]
CMD ["--help"]
