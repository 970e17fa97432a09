-- A small shop, for docs/guides/your-database.md. It loads into PostgreSQL and SQLite.

create table employee (
    id integer primary key,
    name text not null,
    salary numeric(10, 2),
    password_hash text
);

create table customer (
    id integer primary key,
    name text not null,
    email text,
    card_number text,
    employee_id integer references employee (id)
);

create table invoice (
    id integer primary key,
    customer_id integer not null references customer (id),
    issued date not null
);

create table invoice_line (
    invoice_id integer not null references invoice (id),
    line integer not null,
    product text not null,
    amount numeric(10, 2) not null,
    primary key (invoice_id, line)
);

insert into employee values (1, 'Ana', 52000, 'not-a-real-hash'), (2, 'Ben', 48000, null);
insert into customer values
    (1, 'Acme', 'orders@acme.example', '4111111111111111', 1),
    (2, 'Birch', 'mail@birch.example', null, 1),
    (3, 'Cobalt', null, '5555555555554444', 2);
insert into invoice values (1, 1, '2025-01-15'), (2, 1, '2025-02-01'), (3, 2, '2025-02-02'), (4, 3, '2025-03-01');
insert into invoice_line values
    (1, 1, 'bolts', 120.50), (1, 2, 'nuts', 30.25), (2, 1, 'bolts', 60), (3, 1, 'gears', 10.50), (4, 1, 'lathe', 999.75);
